package hook

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/flow"
	"touba/flow/appa"
	"touba/guard"
	"touba/guard/internal/message"
	"touba/internal/diag"
	"touba/internal/errcode"
)

const protocolVersion = 1

// An adapter describes how one kind of host names its tools.
type adapter struct {
	// prefix keeps its sessions apart from those of other hosts.
	prefix string
	call   func(tool string) flow.Call
	// reviews says that the host can show a question to a person.
	reviews bool
}

var adapters = map[string]adapter{
	"claude-code": {prefix: "cc:", call: func(tool string) flow.Call {
		return flow.Call{Tool: appa.ClaudeCodeID(tool), Spawn: tool == "Agent" || tool == "Task", FanOut: tool == "Workflow"}
	}},
	"generic": {prefix: "generic:", reviews: true, call: func(tool string) flow.Call {
		return flow.Call{Tool: tool, Spawn: strings.HasPrefix(tool, "agent/")}
	}},
}

// A hookEvent is one message to /hook.
type hookEvent struct {
	Protocol     jsontext.Value `json:"protocol"`
	Adapter      string         `json:"adapter"`
	Event        string         `json:"event"`
	RootID       string         `json:"root_id"`
	ChildID      string         `json:"child_id"`
	Text         string         `json:"text"`
	Tool         string         `json:"tool"`
	Arguments    jsontext.Value `json:"arguments"`
	CallID       string         `json:"call_id"`
	Cwd          string         `json:"cwd"`
	PromptID     string         `json:"prompt_id"`
	Ruling       string         `json:"ruling"`
	Outcome      jsontext.Value `json:"outcome"`
	SpawnedID    string         `json:"spawned_id"`
	Value        *string        `json:"value"`
	SpawnBinding string         `json:"spawn_binding"`
}

var (
	// everyEvent lists the fields that any event may have. The table shapes lists the others for each event.
	everyEvent  = []string{"protocol", "adapter", "event", "root_id", "child_id"}
	knownFields = append([]string{"text", "tool", "arguments", "call_id", "cwd", "prompt_id", "ruling", "outcome", "spawned_id", "value", "spawn_binding"}, everyEvent...)
	// nameFields must not be empty, because an empty name would match the root, any call or any spawn.
	nameFields = []string{"root_id", "child_id", "tool", "call_id", "prompt_id", "ruling", "spawned_id", "spawn_binding"}

	shapes = map[string]struct{ required, optional []string }{
		"ping":          {},
		"session_start": {required: []string{"root_id"}},
		"prompt":        {required: []string{"root_id", "text"}},
		"tool_call":     {[]string{"root_id", "tool", "arguments"}, []string{"call_id", "cwd", "prompt_id", "ruling"}},
		"tool_result":   {[]string{"root_id", "tool", "arguments", "outcome"}, []string{"call_id"}},
		"spawn_result":  {[]string{"root_id", "tool", "arguments", "outcome"}, []string{"call_id", "spawned_id", "value"}},
		"child_start":   {[]string{"root_id", "child_id"}, []string{"spawn_binding", "prompt_id"}},
		"child_end":     {[]string{"root_id", "child_id"}, []string{"value"}},
		"turn_end":      {required: []string{"root_id"}},
	}
)

func malformed(format string, args ...any) *diag.Diagnostic {
	return diag.Errorf(errcode.GuardEventInvalid, format, args...).Hintf("see the events in docs/guard.md")
}

// members reads a JSON object. It ignores unknown keys, but refuses one that differs from a
// known key only in case, because some JSON libraries would read it as the known key.
func members(data []byte, known []string) (map[string]jsontext.Value, error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, malformed("%s", message.ExplainJSON(err))
	}
	for key := range fields {
		if i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 && known[i] != key {
			return nil, malformed("the key %q differs from %q only in case", key, known[i])
		}
	}
	return fields, nil
}

func parseEvent(data []byte) (*hookEvent, error) {
	fields, err := members(data, knownFields)
	if err != nil {
		return nil, err
	}
	e := new(hookEvent)
	if err := json.Unmarshal(data, e); err != nil {
		return nil, malformed("%s", message.ExplainJSON(err))
	}
	shape, known := shapes[e.Event]
	switch {
	case string(e.Protocol) != "1":
		return nil, malformed(`"protocol" must be the number %d`, protocolVersion)
	case adapters[e.Adapter].call == nil:
		return nil, malformed(`"adapter" is %.64q, which is not served`, e.Adapter).Hintf("use one of %q", slices.Sorted(maps.Keys(adapters)))
	case !known:
		names := slices.Sorted(maps.Keys(shapes))
		return nil, malformed(`"event" is %.64q, which is not known`, e.Event).Hintf("use one of %q", names)
	case e.SpawnBinding != "" && e.PromptID != "":
		return nil, malformed(`a child has "spawn_binding" or "prompt_id", not both`)
	}
	for _, name := range knownFields {
		value := fields[name]
		given, needed := value != nil && value.Kind() != 'n', slices.Contains(shape.required, name)
		switch {
		case needed && !given:
			return nil, malformed("a %s event needs %q", e.Event, name)
		case given && !needed && !slices.Contains(shape.optional, name) && !slices.Contains(everyEvent, name):
			return nil, malformed("a %s event has no use for %q", e.Event, name)
		case string(value) == `""` && slices.Contains(nameFields, name):
			return nil, malformed("%q is empty", name)
		}
	}
	for _, id := range []string{adapters[e.Adapter].prefix + e.RootID, e.ChildID, e.Tool, e.CallID, e.PromptID, e.SpawnedID, e.SpawnBinding} {
		if err := message.CheckID("an id or the tool's name", id); err != nil {
			return nil, err
		}
	}
	if len(e.Cwd) > 4096 {
		return nil, malformed(`"cwd" is longer than any path`)
	}
	return e, nil
}

// call returns the event's call under its canonical id, which is [appa.ControlTool] for the remedy tool.
func (e *hookEvent) call() (flow.Call, error) {
	call := adapters[e.Adapter].call(e.Tool)
	call.ID, call.Dir = e.CallID, e.Cwd
	if call.Tool == "mcp/"+appa.ControlTool {
		call.Tool = appa.ControlTool
	}
	if err := appa.CheckID(call.Tool); err != nil && call.Tool != appa.ControlTool {
		return call, malformed("%v", err).Hintf(`the adapter "generic" takes "mcp/wiki/get_page", and "claude-code" takes "mcp__wiki__get_page"`)
	}
	var err error
	call.Arguments, err = flow.ParseArguments(e.Arguments)
	return call, err
}

// result returns what the event reports. A body that is a JSON string is unquoted.
func (e *hookEvent) result() (r guard.Result, err error) {
	r.Call, err = e.call()
	if err != nil {
		return r, err
	}
	if e.Outcome.Kind() != '{' {
		return r, malformed(`"outcome" is not an object, such as {"status":"indeterminate"}`)
	}
	fields, err := members(e.Outcome, []string{"status", "body", "message"})
	if err != nil {
		return r, err
	}
	var status, textField string
	_ = json.Unmarshal(fields["status"], &status) // A value of another type leaves the status empty.
	switch status {
	case "success":
		r.Outcome, textField = flow.Succeeded, "body"
	case "failure":
		r.Outcome, textField = flow.Failed, "message"
	case "success_without_body":
		r.Outcome = flow.Succeeded
	case "indeterminate":
		r.Outcome = flow.Indeterminate
	default:
		return r, malformed(`the outcome's "status" is not success, failure, success_without_body or indeterminate`)
	}
	for _, name := range []string{"body", "message"} {
		switch value := fields[name]; {
		case name != textField && value != nil && value.Kind() != 'n':
			return r, malformed("an outcome of %s has no use for %q", status, name)
		case name != textField:
		case value == nil || name == "message" && value.Kind() != '"':
			return r, malformed("an outcome of %s needs %q", status, name)
		default:
			r.Body = new(string(value))
			if value.Kind() == '"' {
				_ = json.Unmarshal(value, r.Body) // It was read as JSON above.
			}
		}
	}
	r.ChildAnswer = e.Value
	if r.Body == nil {
		r.Body = e.Value
	}
	return r, nil
}
