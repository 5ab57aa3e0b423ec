package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"touba/internal/testbin"
)

// TestGuardServe gives each script the policy and the shell text of docs/guard.md, as
// appa.toml and exchange.sh, a collector at $COLLECTOR, and these commands:
//
//	logged PATTERN        waits for a match in guard.log, and points $GUARD at the address there
//	post PATH [BODY]      prints the status and the reply, and sends $BEARER if that is set
//	propose ROOT TOOL ARGUMENTS
//	collected             prints what has reached the collector
func TestGuardServe(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testbin.Root(), "docs", "guard.md"))
	if err != nil {
		t.Fatal(err)
	}
	type key struct{}
	testbin.Scripts(t, "testdata/guardserve", func(p *testscript.Params) {
		setup := p.Setup
		p.Setup = func(env *testscript.Env) error {
			for name, text := range map[string]string{
				"appa.toml":   firstBlock(string(manual), "toml"),
				"exchange.sh": firstBlock(string(manual), "sh"),
				"serve.sh":    `echo $$ >guard.pid; exec touba guard serve --listen 127.0.0.1:0 "$@" 2>guard.log`,
			} {
				if err := os.WriteFile(filepath.Join(env.WorkDir, name), []byte(text), 0o600); err != nil {
					return err
				}
			}
			c := new(collector)
			server := httptest.NewServer(c)
			env.Defer(server.Close)
			env.Values[key{}] = c
			env.Setenv("COLLECTOR", server.URL)
			return setup(env)
		}
		p.Cmds["logged"] = awaitGuardLog
		p.Cmds["post"] = func(ts *testscript.TestScript, _ bool, args []string) {
			postToGuard(ts, args[0], strings.Join(args[1:], ""))
		}
		p.Cmds["propose"] = func(ts *testscript.TestScript, _ bool, args []string) {
			postToGuard(ts, "/hook", fmt.Sprintf(`{"protocol":1,"adapter":"generic","event":"tool_call","root_id":%q,"tool":%q,"arguments":%s}`, args[0], args[1], args[2]))
		}
		p.Cmds["collected"] = func(ts *testscript.TestScript, _ bool, _ []string) {
			fmt.Fprint(ts.Stdout(), strings.Join(ts.Value(key{}).(*collector).take(ts), "\n"))
		}
	})
}

func firstBlock(manual, language string) string {
	_, rest, _ := strings.Cut(manual, "```"+language+"\n")
	text, _, _ := strings.Cut(rest, "```")
	return text
}

func awaitGuardLog(ts *testscript.TestScript, _ bool, args []string) {
	wanted, address := regexp.MustCompile(args[0]), regexp.MustCompile(`listening on (\S+)`)
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		log, _ := os.ReadFile(ts.MkAbs("guard.log"))
		if found := address.FindSubmatch(log); found != nil && wanted.Match(log) {
			ts.Setenv("GUARD", string(found[1]))
			return
		} else if time.Now().After(deadline) || found == nil && strings.Contains(string(log), "error[") {
			ts.Fatalf("no %s in the log:\n%s", wanted, log)
		}
	}
}

func postToGuard(ts *testscript.TestScript, path, body string) {
	request, err := http.NewRequest(http.MethodPost, ts.Getenv("GUARD")+path, strings.NewReader(body))
	ts.Check(err)
	if token := ts.Getenv("BEARER"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	testbin.Send(ts, request)
}
