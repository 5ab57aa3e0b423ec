package claude

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"touba/flow"
	"touba/flow/appa"
	"touba/guard"
	"touba/internal/jsonenc"
)

// A real client sends most of these sequences only if it is broken or misconfigured, so the test sends them itself.
func TestEventsThatTheHostRefuses(t *testing.T) {
	t.Setenv("CLAUDE_CONFIG_DIR", t.TempDir())
	work, file := t.TempDir(), filepath.Join(t.TempDir(), "appa.toml")
	const policy = `policy.version = 2
policy.tool = [{ name = "Read" }, { name = "Bash" }, { name = "Skill" }, { name = "Agent" }]`
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(errors.Join(os.WriteFile(file, []byte(policy), 0o600), os.WriteFile(filepath.Join(work, "notes"), []byte("text"), 0o600)))
	config, err := appa.Load(file, nil)
	check(err)
	g, err := guard.Open(guard.Policy{Config: config}, guard.Options{})
	check(err)
	defer g.Close()
	h, err := Start(g, Options{Dir: work})
	check(err)
	defer h.Close()

	// send expects a reply that contains want, or no objection if want is empty.
	send := func(name, fields, want string) {
		t.Helper()
		e := &hookEvent{Name: name, Session: "s", Dir: work}
		check(json.Unmarshal([]byte("{"+fields+"}"), e))
		answer, err := h.decide(t.Context(), e)
		if err != nil {
			answer = e.refuse(guard.Explain(err))
		}
		refused := answer.Decision != "" || answer.Specific.Permission != ""
		if got := jsonenc.Text(answer); refused != (want != "") || !strings.Contains(got, want) {
			t.Errorf("%s %s: got %s, want %q", name, fields, got, want)
		}
	}
	call := func(id, tool, input string) string {
		return `"tool_use_id":"` + id + `","tool_name":"` + tool + `","tool_input":` + input
	}
	read := call("1", "Read", `{"file_path":"notes"}`)
	send("PreToolUse", read, "did not see this session start")
	send("SessionStart", `"source":"startup"`, "")
	send("PostToolUse", read, "not that of a call that the guard released")
	send("PreToolUse", read, "")
	send("PreToolUse", read, "needs an id of its own")
	send("PreToolUse", call("2", "Read", `[]`), "an object of arguments")

	// Another launch labels the file while it is read.
	real := resolved(work)[0]
	check(h.changes.Add(real, filepath.Join(real, "notes"), flow.Only(flow.Readers{})))
	send("PostToolUse", read, "changed a file while this call read it")

	send("PreToolUse", call("3", "Agent", `{"isolation":"worktree"}`), "isolated sub-agent")
	send("PreToolUse", call("4", "Skill", `{}`), "")
	send("PreToolUse", call("5", "Agent", `{}`), "a skill is running")
	send("ConfigChange", `"source":"skills"`, "")
	check(os.MkdirAll(filepath.Join(work, "sub", ".claude", "skills"), 0o700))
	send("ConfigChange", `"source":"skills"`, "has appeared since the launch")

	// A result of Bash for which the host started no shell stops every later call.
	bash := call("6", "Bash", `{"command":"ls"}`)
	send("PreToolUse", bash, "")
	send("PreToolUse", `"agent_id":"other",`+call("7", "Bash", `{"command":"ls"}`), "another agent waits")
	send("PostToolUse", bash+`,"tool_response":{"stdout":"notes"}`, "without the sandbox")
	send("PreToolUse", call("8", "Read", `{"file_path":"other"}`), "without the sandbox")
}

func TestUnwrapRefusesOtherScripts(t *testing.T) {
	for _, script := range []string{
		"true && echo 'ls' && pwd -P >| /tmp/dir",
		"true && eval 'ls' more && pwd -P >| /tmp/dir",
		"true && eval $COMMAND && pwd -P >| /tmp/dir",
		"true && eval {a,b} && pwd -P >| /tmp/dir",
		"true && (eval 'ls') && pwd -P >| /tmp/dir",
		"true && eval 'ls' && pwd -P >> /tmp/dir",
		"true && eval 'ls' && pwd -P >| $FILE",
	} {
		if command, _, ok := unwrap(script); ok {
			t.Errorf("%q is taken for %q", script, command)
		}
	}
}
