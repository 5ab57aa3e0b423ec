package claude

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/guard"
	"touba/internal/access"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace/event"
)

const (
	maxEventBytes = 64 << 20
	// busyTimeout is how long a call is retried while it conflicts with another.
	busyTimeout   = 3 * time.Second
	retryInterval = 30 * time.Millisecond
	// prefixHeader tells the host which shell prefix the client's children inherit.
	prefixHeader = "Touba-Shell-Prefix"
)

// A hookEvent is what the client sends to a hook.
type hookEvent struct {
	Name       string `json:"hook_event_name"`
	Session    string `json:"session_id"`
	Transcript string `json:"transcript_path"`
	Dir        string `json:"cwd"`
	Agent      string `json:"agent_id"`
	AgentType  string `json:"agent_type"`

	Source string `json:"source"`
	Prompt string `json:"prompt"`
	File   string `json:"file_path"`
	Answer string `json:"last_assistant_message"`
	Error  string `json:"error"`
	toolUse
	Batch []toolUse `json:"tool_calls"`
}

// A toolUse is one call of a tool, as the client reports it.
type toolUse struct {
	ID       string         `json:"tool_use_id"`
	Tool     string         `json:"tool_name"`
	Input    jsontext.Value `json:"tool_input"`
	Response any            `json:"tool_response"`
}

// A reply is a hook's answer. The zero reply does not object, and leaves the decision to the client's own permission rules.
type reply struct {
	Decision string     `json:"decision,omitempty"`
	Reason   string     `json:"reason,omitempty"`
	Specific hookOutput `json:"hookSpecificOutput,omitzero"`
}

type hookOutput struct {
	Event      string `json:"hookEventName"`
	Permission string `json:"permissionDecision,omitempty"`
	Reason     string `json:"permissionDecisionReason,omitempty"`
	Context    string `json:"additionalContext,omitempty"`
	Output     any    `json:"updatedToolOutput,omitzero"`
}

// refuse returns the strongest refusal that the client accepts for this event. Blocking a stop would make the
// agent continue, so that is never done.
func (e *hookEvent) refuse(reason string) reply {
	switch e.Name {
	case "PreToolUse":
		return reply{Specific: hookOutput{Event: e.Name, Permission: "deny", Reason: reason}}
	case "PostToolUse":
		return reply{Decision: "block", Reason: reason, Specific: hookOutput{Event: e.Name, Output: e.replaced(reason)}}
	case "Stop", "StopFailure":
		return reply{}
	}
	return reply{Decision: "block", Reason: reason}
}

// A step is the handling of one event, with the session and the agent that it belongs to.
type step struct {
	*Host
	*hookEvent
	ctx     context.Context
	session *session
	agent   *agent
}

// handlers holds every event that the client is told to send.
var handlers = map[string]func(*step) (reply, error){
	"SessionStart":        (*step).startSession,
	"SessionEnd":          (*step).endSession,
	"UserPromptSubmit":    (*step).prompt,
	"UserPromptExpansion": func(s *step) (reply, error) { return reply{}, s.paths.checkConfig() },
	"InstructionsLoaded":  (*step).instructions,
	"ConfigChange":        (*step).configChange,
	"PreToolUse":          (*step).propose,
	"PostToolUse":         (*step).result,
	"PostToolUseFailure":  (*step).failure,
	"PermissionDenied":    (*step).denied,
	"PostToolBatch":       (*step).batch,
	"SubagentStart":       (*step).startChild,
	"SubagentStop":        (*step).stopChild,
	"WorktreeCreate":      (*step).worktree,
	"Stop":                (*step).stop,
	"StopFailure":         (*step).stop,
}

// serveEvent sends either a complete reply or an error status, because the client treats anything else as consent.
func (h *Host) serveEvent(w http.ResponseWriter, r *http.Request) {
	e := new(hookEvent)
	err := readJSON(w, r, e)
	if err == nil && (handlers[e.Name] == nil || e.Session == "") {
		err = diag.Errorf(errcode.ClaudeEventInvalid, "the event %q is unknown, or names no session", e.Name).Hintf("use Claude Code %s or later", TestedVersion)
	}
	if err != nil {
		http.Error(w, guard.Explain(err), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), h.deadline)
	defer cancel()
	decided := make(chan reply, 1)
	go func() { decided <- h.answer(ctx, e, r.Header.Get(prefixHeader)) }()
	var answer reply
	select {
	case answer = <-decided:
	case <-ctx.Done():
		answer = e.refuse(guard.Explain(errTimeout()))
	}
	access.Reply(w, http.StatusOK, answer)
}

// readJSON allows invalid UTF-8, because the client can split a surrogate pair when it shortens a text.
func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEventBytes))
	if err == nil {
		err = json.Unmarshal(body, into, jsontext.AllowInvalidUTF8(true))
	}
	if err != nil {
		return diag.Errorf(errcode.ClaudeEventInvalid, "cannot read the event: %v", err).Hintf("send one JSON object of at most 64 MiB, with each key once")
	}
	return nil
}

// answer decides an event under the lock, and retries for a while if the call conflicts with another.
func (h *Host) answer(ctx context.Context, e *hookEvent, prefix string) (answer reply) {
	for giveUp := time.Now().Add(busyTimeout); ; time.Sleep(retryInterval) {
		err := h.withLock(ctx, func() (err error) {
			if p := h.trial; p != nil {
				if e.Name == "SessionStart" {
					p.started, p.prefix = true, prefix
				}
				p.ended = p.ended || e.Name == "SessionEnd"
				return nil
			}
			answer, err = h.decide(ctx, e)
			return err
		})
		switch {
		case err == nil:
			return answer
		case codeOf(err) != errcode.ClaudeCallBusy || time.Now().After(giveUp):
			return e.refuse(guard.Explain(err))
		}
	}
}

// decide handles one event. It returns only after any change of label has been enforced.
func (h *Host) decide(ctx context.Context, e *hookEvent) (reply, error) {
	s := &step{Host: h, hookEvent: e, ctx: ctx, session: h.session(e.Session)}
	s.agent = s.session.agent(e.Agent)
	if !s.session.started && e.Name != "SessionStart" && e.Name != "InstructionsLoaded" {
		return reply{}, diag.Errorf(errcode.ClaudeHooksInactive, "the guard did not see this session start, so it does not know its label").Hintf("start `touba guard claude` again")
	}
	if err := h.loadChanges(); err != nil {
		return reply{}, err
	}
	answer, err := handlers[e.Name](s)
	switch code := codeOf(err); code {
	case errcode.ClaudePathRefused, errcode.ClaudeDataUnlabelled, errcode.ClaudeCallUnsupported, errcode.ClaudeShellRefused:
		// These refusals are the host's, so the guard has not logged them. They stand even if logging fails.
		_ = s.agent.Note(ctx, event.HostRefused.With(event.HostRefusal{Code: code, Event: e.Name, Tool: e.Tool}))
	}
	return answer, cmp.Or(err, h.enforceLabels(ctx, s.session, s.agent))
}

func codeOf(err error) diag.Code {
	if err == nil {
		return ""
	}
	return diag.From(err, errcode.ClaudeGuardUnanswered).Code
}
