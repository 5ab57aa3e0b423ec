package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"touba/internal/database"
	"touba/internal/testbin"
)

const everything = "node_modules/@modelcontextprotocol/server-everything/dist/index.js"

// echoTimer starts an MCP server on a pair of pipes, and returns a function that times one call of its
// echo tool. It writes and reads lines directly, so that no client library adds to the time.
func (r *hookFixture) echoTimer(cmd *exec.Cmd, tool string) func() time.Duration {
	in, err := cmd.StdinPipe()
	r.check(err)
	out, err := cmd.StdoutPipe()
	r.check(err)
	r.check(cmd.Start())
	r.b.Cleanup(func() {
		in.Close()
		r.check(cmd.Wait())
	})
	lines, id := bufio.NewReader(out), 0
	ask := func(method, params, want string) time.Duration {
		id++
		start := time.Now()
		fmt.Fprintf(in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
		for {
			line, err := lines.ReadString('\n')
			r.check(err)
			if strings.Contains(line, want) {
				return time.Since(start)
			} else if !strings.Contains(line, "notifications/") {
				r.b.Fatalf("%s got %s", method, line)
			}
		}
	}
	ask("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`, "serverInfo")
	fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return func() time.Duration {
		return ask("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"message":"note %d"}}`, tool, id), fmt.Sprint("Echo: note ", id))
	}
}

// BenchmarkMCPGateway compares a call through the locked gateway with a direct call to the server and
// a commit of one row (C).
func BenchmarkMCPGateway(b *testing.B) {
	testbin.NeedSandbox(b)
	dir := b.TempDir()
	r := &hookFixture{noopFixture: noopFixture{b: b, dir: dir}}
	testbin.AddMCPPackages(b, dir)
	r.write("touba.manifest.json", `{"manifest_version": "touba-manifest-v1", "mcp_servers": {"all": {"command": "node", "args": ["`+everything+`"], "grants": []}}}`)
	r.write("appa.toml", "policy.version = 2\n"+`policy.tool = [{ name = "mcp/all/echo", requires = { audience = { contains = ["public"] } } }]`)
	touba := testbin.Touba(b)
	r.check(exec.Command(touba, "-C", dir, "lock", "create").Run())
	var err error
	r.baseline, err = database.Open(filepath.Join(dir, "bare", "bare.sqlite"), "CREATE TABLE log (entry TEXT);")
	r.check(err)
	defer r.baseline.Close()

	// The direct server runs outside the sandbox, so it gets only PATH and HOME, and only its echo
	// tool is called.
	direct := exec.Command("node", filepath.Join(dir, everything))
	direct.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
	sides := map[string]func() time.Duration{
		"C":       r.commit,
		"direct":  r.echoTimer(direct, "echo"),
		"gateway": r.echoTimer(exec.Command(touba, "-C", dir, "guard", "mcp"), "all__echo"),
	}
	r.medians(500, sides) // Both servers warm up.
	took := r.medians(2000, sides)
	ratio := took["gateway"] / (3*took["direct"] + 4*took["C"])
	r.target("x-budget", ratio, ratio <= 1, "at most 1, of 3 direct calls plus 4 C")
}
