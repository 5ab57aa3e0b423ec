package claude

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"touba/flow"
)

// The host is busy for good, so it can decide nothing.
func TestAnUndecidedEventIsRefused(t *testing.T) {
	h := &Host{deadline: time.Millisecond, lock: make(chan struct{})}
	for _, c := range []struct {
		event  string
		status int
		reply  string
	}{
		{`{"hook_event_name":"PreToolUse","session_id":"s"}`, http.StatusOK, `"permissionDecision":"deny"`},
		{`{"hook_event_name":"UserPromptSubmit","session_id":"s"}`, http.StatusOK, `"decision":"block"`},
		{`{"hook_event_name":"PostToolUse","session_id":"s","tool_name":"Bash"}`, http.StatusOK, `"updatedToolOutput"`},
		{`{"hook_event_name":"PreToolUse"}`, http.StatusBadRequest, "ClaudeEventInvalid"},
		{`{"hook_event_name":"Novel","session_id":"s"}`, http.StatusBadRequest, "ClaudeEventInvalid"},
		{`{"hook_event_name":"PreToolUse","session_id":"s","tool_name":"Read","tool_name":"Bash"}`, http.StatusBadRequest, "ClaudeEventInvalid"},
		{`[{"hook_event_name":"PreToolUse","session_id":"s"}]`, http.StatusBadRequest, "ClaudeEventInvalid"},
		{`{"hook_event_name":`, http.StatusBadRequest, "ClaudeEventInvalid"},
	} {
		w := httptest.NewRecorder()
		h.serveEvent(w, httptest.NewRequest(http.MethodPost, "/event", strings.NewReader(c.event)))
		if w.Code != c.status || !strings.Contains(w.Body.String(), c.reply) {
			t.Errorf("%s: got %d %s", c.event, w.Code, w.Body)
		}
	}
}

// A task outlives /clear, and the next session does not know it.
func TestAnUnknownTaskHasTheLabelsOfEverySession(t *testing.T) {
	restricted := flow.Label{Audience: flow.Only(flow.Readers{})}
	cleared := &session{outputs: map[string]flow.Label{"own": {}}}
	s := &step{Host: &Host{sessions: map[string]*session{"old": {combinedLabel: restricted}, "new": cleared}}, session: cleared}
	if s.taskLabel("earlier").Audience.IsPublic() || !s.taskLabel("own").Audience.IsPublic() {
		t.Error("only the session's own task may be public")
	}
}
