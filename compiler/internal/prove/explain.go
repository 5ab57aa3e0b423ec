package prove

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"touba/air"
	"touba/flow"
)

// mostSteps bounds an explanation. A longer one loses its middle.
const mostSteps = 40

// A Finding is a gap at a site, on one chain of callers.
type Finding struct {
	Gap flow.Gap

	program *air.Program
	call    *call
	on      *chain
	// worst says that the gap is that of the worst label.
	worst bool
}

// A Step is one line of the way from a source to a call. One with no Owner has no place.
type Step struct {
	Owner air.Ref
	At    air.Pos
	Text  string
}

// A Way says how the data that leaves a gap comes to the call.
type Way struct {
	Steps []Step
	// ByContext says that the data is in no argument, and decides whether the call is made.
	ByContext bool
	// Source names the value at the start, if it has a name.
	Source string
}

// An explainer follows values back to the source of a gap.
type explainer struct {
	*Finding
	// starts remembers where each callee's value leads, so that no callee is searched twice.
	starts map[*abstractValue]*abstractValue
	// blamed holds the sources that are already explained.
	blamed flow.Label
}

// Explain returns the way. It is empty for a gap that no data causes.
func (f *Finding) Explain() (way Way) {
	e := &explainer{Finding: f}
	// One source is enough, unless it takes several to leave no reader at all.
	for range 3 {
		e.starts = map[*abstractValue]*abstractValue{}
		end := e.culprit(f.suspects())
		if end == nil {
			break
		}
		trail := e.trail(end)
		if way.Steps == nil {
			way.ByContext, way.Source = !slices.Contains(f.call.inputs[:len(f.call.inputs)-1], end), trail[0].name
		}
		way.Steps = append(way.Steps, e.describe(trail)...)
		if e.blamed = e.blamed.Combine(e.label(trail[0].own)); f.worst || e.fails(e.blamed) {
			break
		}
	}
	if n := len(way.Steps); n > mostSteps {
		way.Steps = slices.Replace(way.Steps, mostSteps/2, n-mostSteps/2, Step{Text: fmt.Sprintf("… and so on, for %d more steps", n-mostSteps)})
	}
	// Where the readers come from a caller, the site alone does not show them.
	if s := f.on.site; s != nil && slices.ContainsFunc(f.on.known, func(k known) bool { return len(k) > 0 }) &&
		!slices.ContainsFunc(way.Steps, func(step Step) bool { return step.Owner == s.owner.Ref && step.At == s.pos }) {
		way.Steps = append(way.Steps, Step{s.owner.Ref, s.pos, s.callee.Ref.Name() + " is called from here"})
	}
	return way
}

// suspects returns the inputs that the failing rule sees.
func (f *Finding) suspects() []*abstractValue {
	callee := f.call.site.callee
	for _, rule := range callee.Flow.RequiresTrust {
		var seen []*abstractValue
		for _, name := range rule.For {
			seen = append(seen, f.call.inputs[callee.ParamIndex(name)])
		}
		rank, _ := f.program.TrustChain.Rank(rule.Rank)
		if f.Gap.Kind == flow.TrustGap && rank == f.Gap.Trust && slices.ContainsFunc(seen, func(v *abstractValue) bool { return f.Gap.CausedBy(f.label(v.labels()), nil) }) {
			return seen
		}
	}
	return f.call.inputs
}

func (f *Finding) label(b bounds) flow.Label {
	if f.worst {
		return b.worst.get()
	}
	return b.best.get()
}

func (e *explainer) fails(l flow.Label) bool {
	return e.Gap.CausedBy(l, nil) && (e.Gap.Kind != flow.ContainsGap || l.Audience.Contains(e.Gap.Readers, nil).Fails())
}

// guilt is 2 for a label that leaves the gap for certain, 1 for one that adds to it, and else 0.
func (e *explainer) guilt(b bounds) int {
	switch l := e.label(b); {
	case !e.Gap.CausedBy(l, nil) || e.blamed.Combine(l).Equal(e.blamed):
		return 0
	case e.fails(l):
		return 2
	}
	return 1
}

func (e *explainer) culprit(values []*abstractValue) (found *abstractValue) {
	most := 0
	for _, v := range values {
		if guilt := e.guilt(v.labels()); guilt > most {
			found, most = v, guilt
		}
	}
	return found
}

// before returns the value that v has its guilt from, within v's body. For a call it looks
// into the callee if the source lies there, and otherwise straight at the argument.
func (e *explainer) before(v *abstractValue) (previous *abstractValue, enters bool) {
	if own := e.guilt(v.own); own > 0 && own >= e.guilt(v.bounds) {
		return nil, false
	}
	previous = e.culprit(v.from)
	if v.call == nil || previous == nil {
		return previous, false
	}
	if start := e.start(previous); start.role == passed {
		return e.culprit(v.call.inputs[start.input : start.input+1]), false
	}
	return previous, true
}

// start returns the source or the input that a value of a callee leads back to.
func (e *explainer) start(v *abstractValue) *abstractValue {
	if e.starts[v] == nil {
		last := v
		for previous := v; previous != nil; previous, _ = e.before(last) {
			last = previous
		}
		e.starts[v] = last
	}
	return e.starts[v]
}

// trail returns the steps from the source to a value.
func (e *explainer) trail(v *abstractValue) (trail []abstractValue) {
	for on := e.on; v != nil; {
		step := *v
		previous, enters := e.before(v)
		switch {
		case v.role == passed:
			previous, step.role = e.culprit(on.inputs[v.input:v.input+1]), 0
			if on.site != nil {
				step.role, step.at = passed, on.site.place()
			}
			on = on.above
		case v.role == returned && !enters:
			step.role = computed
		}
		if step.role != 0 || previous == nil {
			trail = append(trail, step)
		}
		v = previous
	}
	slices.Reverse(trail)
	return trail
}

func (e *explainer) describe(trail []abstractValue) (steps []Step) {
	last := "that"
	for i, v := range trail {
		this := "the result of " + v.actor
		if v.name != "" {
			this = "`" + v.name + "`"
		}
		text := sentence(v, this, last)
		if i == 0 && e.guilt(v.own) > 0 {
			text = e.origin(v, this)
		}
		if text != "" {
			steps = append(steps, Step{v.at.owner, v.at.pos, text})
		}
		if last = "that"; v.name != "" {
			last = this
		}
	}
	return steps
}

func sentence(v abstractValue, this, last string) string {
	keyword := cmp.Or(map[string]string{"if_present": "if present", "approve": "human.approve"}[v.actor], v.actor)
	switch v.role {
	case computed:
		return this + " is computed from " + last
	case passed:
		if v.name == "" {
			return "whether " + v.actor + " is called depends on " + last
		}
		return last + " is passed to " + v.actor + " as " + this
	case returned:
		if v.name == "" {
			return v.actor + " is called here"
		}
		return this + " comes from " + v.actor
	case given:
		return "what " + v.actor + " gives depends on " + last
	case tested:
		return "this `" + keyword + "` depends on " + last
	case testedAbove:
		return "this `" + keyword + "` depends on " + last + " and holds a `give`, so all that follows does too"
	case answered:
		return this + " comes from a person who is shown " + last
	case guarded:
		return v.actor + " has `on failure`, so all that follows depends on " + last
	case observed:
		return "the model of " + v.actor + " sees " + last
	}
	return ""
}

func (e *explainer) origin(v abstractValue, this string) string {
	l := e.label(v.own)
	rank, audience := e.program.TrustChain.Name(l.Trust), Spell(l.Audience.String())
	if this == "the result of "+v.actor {
		this = "its result"
	}
	if e.worst && l.Audience.Equal(flow.Only(flow.Readers{})) {
		audience = "readers that an argument names"
	}
	switch trust := e.Gap.Kind == flow.TrustGap; {
	case v.role != entered && trust:
		return v.actor + " makes " + this + " " + rank
	case v.role != entered:
		return v.actor + " restricts " + this + " to " + audience
	case !trust:
		return "an `input` rule of " + v.actor + " restricts " + this + " to " + audience
	}
	if f := e.program.Callable(v.at.owner).Flow; f != nil && f.Inputs[v.name].Trust != "" {
		return "an `input` rule of " + v.actor + " makes " + this + " " + rank
	}
	return "the trigger " + e.program.PayloadTrigger(v.at.owner, v.name).Ref.Name() + " fills " + this + " from a payload, which is " + rank
}

// Spell rewrites each [flow.Unknown] in a printed list, "$to", as the parameter "`to`".
func Spell(readers string) string {
	words := strings.Split(readers, ", ")
	for i, word := range words {
		if strings.HasPrefix(word, "$") {
			words[i] = "`" + word[1:] + "`"
		}
	}
	return strings.Join(words, ", ")
}
