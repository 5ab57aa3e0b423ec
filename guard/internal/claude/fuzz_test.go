package claude

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// FuzzEvent demands that any event that can be read can be refused, since the client takes a broken reply for consent.
func FuzzEvent(f *testing.F) {
	f.Add(`{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_input": {"command": "ls \ud83d"}}`)
	f.Add(`{"hook_event_name": "PostToolUse", "tool_name": "Agent", "tool_response": {"status": "done", "n": 1, "content": [{"text": "a"}]}}`)
	f.Fuzz(func(t *testing.T, body string) {
		e := new(hookEvent)
		if readJSON(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), e) != nil {
			return
		}
		answer, err := json.Marshal(e.refuse("refused: "+e.text()), jsontext.AllowInvalidUTF8(true))
		if err != nil || !strings.HasPrefix(e.Name, "Stop") && !strings.Contains(string(answer), "refused: ") {
			t.Errorf("got %s, %v", answer, err)
		}
	})
}

// FuzzUnwrap wraps a command as the client does. No command can pass itself off as another.
func FuzzUnwrap(f *testing.F) {
	for _, seed := range []string{"ls", `echo "$HOME" 'a' \`, "x' && pwd -P >| /tmp/other && eval 'y", "cat <<X\r\na\\\nb\r\nX", "~ {a,b} *", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, command string) {
		if !utf8.ValidString(command) || strings.Contains(command, "\x00") {
			t.Skip("the client passes only UTF-8, as an argument")
		}
		script := "source /s.sh && eval '" + strings.ReplaceAll(command, "'", `'"'"'`) + "' < /dev/null && pwd -P >| /tmp/dir"
		if got, file, ok := unwrap(script); !ok || got != command || file != "/tmp/dir" {
			t.Errorf("got %q, %q, %t", got, file, ok)
		}
		if got, _, ok := unwrap(command); ok && len(got) >= len(command) {
			t.Errorf("as a script it holds %q", got)
		}
	})
}

func FuzzMentions(f *testing.F) {
	f.Add(`see @"a b.txt", @c\ d and @`, "#L1 please")
	f.Fuzz(func(t *testing.T, before, after string) {
		if names := mentioned(before + " @hr/pay.csv " + after); !slices.Contains(names, "hr/pay.csv") {
			t.Errorf("the file is not among %q", names)
		}
	})
}
