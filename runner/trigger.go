package runner

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/runner/internal/journal"
	"touba/runner/internal/schedule"
)

// A trigger is one of the program's triggers, as the manifest enables and narrows it.
type trigger struct {
	*air.Trigger
	settings *manifest.Trigger
	target   *air.Callable
	perDay   int64
	timeout  time.Duration
	// next is nil for a webhook.
	next schedule.Schedule
}

// triggers returns the triggers that are enabled, or all that is wrong with them.
func (a *admission) triggers() (enabled []*trigger, err error) {
	var problems diag.List
	var declared []string
	for _, t := range a.Program.Triggers {
		declared = append(declared, string(t.Ref))
		settings := a.Manifest.Triggers[t.Ref]
		if settings == nil || !settings.Enabled {
			continue
		}
		bound, problem := a.bindTrigger(t, settings)
		if problem == nil && t.Path != "" && slices.ContainsFunc(enabled, func(other *trigger) bool { return other.Method == t.Method && other.Path == t.Path }) {
			problem = diag.Errorf(errcode.TriggerSourceMismatch, "%s has the route of another trigger", t.Ref.Name()).Hintf("give each its own, or enable only one")
		}
		if problem != nil {
			problems = append(problems, problem)
		} else {
			enabled = append(enabled, bound)
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(a.Manifest.Triggers)) {
		if !slices.Contains(declared, string(ref)) {
			problems = append(problems, diag.Errorf(errcode.TriggerUnknown, "the program has no trigger %q", ref).At(a.Manifest.Place("triggers", string(ref))).
				Hintf("correct the reference, or remove the entry").Suggest(string(ref), declared))
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return enabled, nil
}

func (a *admission) bindTrigger(declared *air.Trigger, settings *manifest.Trigger) (*trigger, *diag.Diagnostic) {
	t := &trigger{Trigger: declared, settings: settings, target: a.Program.Callable(declared.Runs)}
	name := t.Ref.Name()
	place := func(keys ...string) diag.Place {
		return a.Manifest.Place(append([]string{"triggers", string(t.Ref)}, keys...)...)
	}
	inSource := diag.Place{File: a.Program.Module(t.Ref.Module()).File, Line: t.At[0], Column: t.At[1]}
	kind := "request"
	if t.Schedule != "" {
		kind = "schedule"
	}
	switch limits := settings.Limits; {
	case settings.Source.Kind != kind:
		return nil, diag.Errorf(errcode.TriggerSourceMismatch, "the program declares %s `on %s`, and the manifest says %q", name, kind, settings.Source.Kind).
			At(place("source", "kind")).Hintf("make the two agree")
	case limits.MaxRunsPerDay > t.MaxRunsPerDay || limits.TimeoutMS > t.TimeoutMS:
		return nil, diag.Errorf(errcode.TriggerLimitExceeded, "the manifest sets a limit of %s above the program's", name).
			At(place("limits")).Hintf("a manifest can only lower a limit: change the trigger's `limits` in the source")
	case kind == "request" && settings.Source.Secret == "":
		return nil, diag.Errorf(errcode.TriggerSourceMismatch, "the webhook %s has no key, so anyone could start it", name).
			At(place("source")).Hintf(`add "secret": "WEBHOOK_KEY" to its "source", and run ` + "`touba secret set WEBHOOK_KEY`")
	case kind == "request" && isOwnRoute(t.Method, t.Path):
		return nil, diag.Errorf(errcode.TriggerSourceMismatch, "%s has a route that the server needs for itself", name).At(inSource).Hintf("choose another path")
	}
	for _, input := range slices.Sorted(maps.Keys(settings.Payload.Map)) {
		if !slices.ContainsFunc(t.Args, func(arg air.Arg) bool { return arg.Name == input && arg.Value.Op == air.OpPayload }) {
			return nil, diag.Errorf(errcode.TriggerPayloadInvalid, "%s takes no `%s` from a payload", name, input).
				At(place("payload", "map", input)).Hintf("the map can move an input that the source reads from `payload`, and cannot add one")
		}
	}
	t.perDay = lowest(t.MaxRunsPerDay, settings.Limits.MaxRunsPerDay)
	t.timeout = time.Duration(min(lowest(t.TimeoutMS, settings.Limits.TimeoutMS), 1<<42)) * time.Millisecond
	if kind == "schedule" {
		zone, _ := time.LoadLocation(settings.Source.Timezone) // The manifest has checked it.
		var err error
		if t.next, err = schedule.Parse(t.Schedule, zone); err != nil {
			return nil, diag.Errorf(errcode.TriggerScheduleInvalid, "cannot read the schedule %q of %s: %v", t.Schedule, name, err).At(inSource).
				Hintf(`write, for example, "every 5m", "every 2h" or "30 6 * * 1-5"`)
		}
	}
	return t, nil
}

// lowest returns the smaller of a limit and one that may be unset.
func lowest(limit, other int64) int64 {
	if other == 0 {
		return limit
	}
	return min(limit, other)
}

func isOwnRoute(method, path string) bool {
	return method == http.MethodGet && (path == healthPath || path == approvalsPath) || method == http.MethodPost && strings.HasPrefix(path, approvalsPath+"/")
}

// arguments returns the JSON of the inputs that an event's payload gives. Its errors never quote the payload.
func (t *trigger) arguments(a *admission, payload any) ([]byte, *diag.Diagnostic) {
	types, inputs := a.Program.TypeIndex(), map[string]any{}
	for i, param := range t.target.Takes {
		expr := t.Args[i].Value
		data, path := expr.Value, "its literal"
		if expr.Op == air.OpPayload {
			if path = t.settings.Payload.Map[param.Name]; path == "" {
				path = "$." + expr.Name
			}
			var problem string
			if data, problem = follow(payload, path); problem != "" {
				return nil, diag.Errorf(errcode.TriggerPayloadInvalid, "%s takes `%s` from %s, and %s", t.target.Ref.Name(), param.Name, path, problem).
					Hintf("send it as the trigger names it")
			}
		}
		_, bad := types.Decode(param.Type, data)
		// A sender writes an optional as it pleases: by its value, as null, or not at all.
		if _, optional := param.Type.OptionalElem(); optional && bad != nil {
			wrapped := map[string]any{"present": data != nil}
			if data != nil {
				wrapped["value"] = data
			}
			data = wrapped
			_, bad = types.Decode(param.Type, data)
		}
		if bad != nil {
			return nil, diag.Errorf(errcode.TriggerPayloadInvalid, "%s takes `%s` from %s, and %[3]s%s %s", t.target.Ref.Name(), param.Name, path, bad.Path, bad.Problem).
				Hintf("send it as the strategy declares it")
		}
		inputs[param.Name] = data
	}
	if handle := a.Secrets.Find(inputs); handle != "" {
		return nil, diag.Errorf(errcode.SecretValueInTriggerArgument, "the event holds the value of the secret %s", handle).Hintf("send it without the value, and replace the secret")
	}
	return journal.Encode(inputs), nil
}

// follow returns the part of a payload at a path such as "$.order.code", or nil if it is absent.
// A part that the sender misplaced or spelt in another case is a problem. It would otherwise pass
// for an absent optional, or a proxy that ignores case would check another value than the run gets.
func follow(payload any, path string) (data any, problem string) {
	data = payload
	for _, key := range strings.Split(path, ".")[1:] {
		object, isObject := data.(map[string]any)
		if data != nil && !isObject {
			return nil, fmt.Sprintf("what should hold %q is no object", key)
		}
		for other := range object {
			if other != key && strings.EqualFold(other, key) {
				return nil, fmt.Sprintf("the payload has a key that differs from %q only in case", key)
			}
		}
		data = object[key]
	}
	return data, ""
}

// withLiterals gives a queued event the literals that its trigger has now. The program may have changed
// since the event was accepted, and an input that no payload fills any more is labelled as trusted.
func (t *trigger) withLiterals(arguments []byte) []byte {
	var inputs map[string]any
	if json.Unmarshal(arguments, &inputs) != nil || inputs == nil {
		return arguments // Admission says what is wrong.
	}
	for _, arg := range t.Args {
		if arg.Value.Op != air.OpPayload {
			inputs[arg.Name] = arg.Value.Value
		}
	}
	return journal.Encode(inputs)
}
