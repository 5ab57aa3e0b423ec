package claude_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"touba/internal/testbin"
)

func TestRefusedLaunches(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the sandbox for Bash")
	}
	testbin.Scripts(t, "testdata")
}

// The client takes every status but 2, and a part of a reply, for consent.
func TestHookPrintsAWholeReplyOrBlocks(t *testing.T) {
	const whole = `{"decision":"block"}`
	guard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") {
		case "whole":
			fmt.Fprint(w, whole)
		case "cut off":
			fmt.Fprint(w, whole[:10])
		case "plain text":
			fmt.Fprint(w, "fine")
		case "failure":
			http.Error(w, "{}", http.StatusInternalServerError)
		case "crash":
			panic(http.ErrAbortHandler)
		}
	}))
	defer guard.Close()
	links := map[string]string{"damaged link": "{", "no link": "", "other version": fmt.Sprintf(`{"version":2,"url":%q,"token":"whole"}`, guard.URL)}
	for _, token := range []string{"whole", "cut off", "plain text", "failure", "crash", "empty"} {
		links[token] = fmt.Sprintf(`{"version":1,"url":%q,"token":%q}`, guard.URL, token)
	}
	for name, link := range links {
		file := filepath.Join(t.TempDir(), "link.json")
		if link != "" {
			if err := os.WriteFile(file, []byte(link), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		want, status := "", 2
		if name == "whole" {
			want, status = whole, 0
		}
		cmd := exec.Command(testbin.Touba(t), "hook", "--link", file)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if printed, _ := cmd.Output(); string(printed) != want || cmd.ProcessState.ExitCode() != status {
			t.Errorf("%s: the hook prints %q, and ends with %v", name, printed, cmd.ProcessState)
		}
		if strings.Contains(stderr.String(), "ClaudeGuardUnanswered") != (status == 2) {
			t.Errorf("%s: the hook reports %q", name, &stderr)
		}
	}
}
