package testbin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// Scripts runs each testscript file of a folder, with a freshly built touba on
// its PATH. Each of adjust may add commands or set-up.
// Beside the usual commands a script has these:
//
//	status N PROGRAM ARG...   like exec, and expects the exit status N
//	replace FILE OLD NEW      replaces each OLD in a file, which must hold one
//	needs sandbox|PROGRAM...  skips, or fails in CI, where one of them is missing
//
// $CHECKOUT is the root of the checkout.
func Scripts(t *testing.T, dir string, adjust ...func(*testscript.Params)) {
	t.Helper()
	bin := filepath.Dir(Touba(t))
	params := testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("CHECKOUT", Root())
			env.Values[testKey{}] = env.T()
			env.Setenv("TOUBA_SECRET_KEY_FILE", filepath.Join(env.WorkDir, ".config", "secret-key.txt"))
			env.Setenv("XDG_CONFIG_HOME", env.T().(testing.TB).TempDir())
			env.Setenv("GOENV", os.Getenv("GOENV"))
			env.Setenv("GORACE", os.Getenv("GORACE"))
			// A version manager's shim finds its interpreters through these.
			for _, name := range []string{"HOME", "PYENV_ROOT", "PYENV_VERSION"} {
				env.Setenv(name, os.Getenv(name))
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status, "replace": replace, "needs": needs},
	}
	for _, change := range adjust {
		change(&params)
	}
	testscript.Run(t, params)
}

func status(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: status N PROGRAM ARG...")
	}
	got, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("the exit status is %d, want %s", got, args[0])
	}
}

func replace(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 3 {
		ts.Fatalf("usage: replace FILE OLD NEW")
	}
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not hold %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], args[2])), 0o644))
}

func needs(ts *testscript.TestScript, _ bool, args []string) {
	t := ts.Value(testKey{}).(testing.TB)
	for _, name := range args {
		switch name {
		case "sandbox":
			NeedSandbox(t)
		case "chromium":
			ThirdParty(t, "a browser")
			NeedProgram(t, name)
		default:
			NeedProgram(t, name)
		}
	}
}

// Send makes a request for a script's command, and prints the status and the body of the reply.
func Send(ts *testscript.TestScript, request *http.Request) {
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	ts.Check(err)
	fmt.Fprintf(ts.Stdout(), "%d %s", response.StatusCode, reply)
}

type testKey struct{}
