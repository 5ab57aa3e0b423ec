package prove

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"touba/air"
	"touba/flow"
)

// maxSteps bounds an explanation. The middle of a longer one is left out.
const maxSteps = 40

// A Finding is a gap at a site, on one chain of callers.
type Finding struct {
	Gap flow.Gap

	program *air.Program
	call    *call
	on      *chain
	// worst says that the gap is that of the worst label.
	worst bool
}

// A Step is one line of the path from a source to a call. A step with no Owner has no position.
type Step struct {
	Owner air.Ref
	At    air.Pos
	Text  string
}

// An Explanation says how the data that causes a gap reaches the call.
type Explanation struct {
	Steps []Step
	// ByContext is set if the data is in no argument, but decides whether the call is made.
	ByContext bool
	// Source names the value at the start, if it has a name.
	Source string
}

// An explainer walks backwards from a call to the source of a gap. At each value it follows the operand whose label
// contributes most to the gap.
type explainer struct {
	*Finding
	// starts caches the result of start, so that no callee is searched twice.
	starts map[*abstractValue]*abstractValue
	// explained is the combined label of the sources that are already explained.
	explained flow.Label
}

// Explain returns the path from the source of the gap to the call. It has no steps if no data causes the gap.
func (f *Finding) Explain() (explanation Explanation) {
	e := &explainer{Finding: f}
	// One source is usually enough. Several are shown if only their combination leaves no permitted reader.
	for range 3 {
		e.starts = map[*abstractValue]*abstractValue{}
		end := e.likeliestCause(f.checkedInputs())
		if end == nil {
			break
		}
		trail := e.trail(end)
		if explanation.Steps == nil {
			arguments := f.call.inputs[:len(f.call.inputs)-1]
			explanation.ByContext = !slices.Contains(arguments, end)
			explanation.Source = trail[0].name
		}
		explanation.Steps = append(explanation.Steps, e.describe(trail)...)
		e.explained = e.explained.Combine(e.label(trail[0].own))
		if f.worst || e.fails(e.explained) {
			break
		}
	}
	if n := len(explanation.Steps); n > maxSteps {
		explanation.Steps = slices.Replace(explanation.Steps, maxSteps/2, n-maxSteps/2, Step{Text: fmt.Sprintf("… and so on, for %d more steps", n-maxSteps)})
	}
	// If a caller supplies the readers, the site alone does not show them, so the caller is shown too.
	if s := f.on.site; s != nil && slices.ContainsFunc(f.on.literals, func(k literals) bool { return len(k) > 0 }) &&
		!slices.ContainsFunc(explanation.Steps, func(step Step) bool { return step.Owner == s.owner.Ref && step.At == s.pos }) {
		explanation.Steps = append(explanation.Steps, Step{s.owner.Ref, s.pos, s.callee.Ref.Name() + " is called from here"})
	}
	return explanation
}

// checkedInputs returns the inputs that the failing rule looks at.
func (f *Finding) checkedInputs() []*abstractValue {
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

// fails reports whether the label alone is sure to cause the gap.
func (e *explainer) fails(l flow.Label) bool {
	return e.Gap.CausedBy(l, nil) && (e.Gap.Kind != flow.ContainsGap || l.Audience.Contains(e.Gap.Readers, nil).Fails())
}

// relevance is 2 for a label that is sure to cause the gap, 1 for one that contributes to it, and otherwise 0.
func (e *explainer) relevance(b bounds) int {
	switch l := e.label(b); {
	case !e.Gap.CausedBy(l, nil) || e.explained.Combine(l).Equal(e.explained):
		return 0
	case e.fails(l):
		return 2
	}
	return 1
}

// likeliestCause returns the first of the most relevant values, or nil if none is relevant.
func (e *explainer) likeliestCause(values []*abstractValue) (found *abstractValue) {
	highest := 0
	for _, v := range values {
		if relevance := e.relevance(v.labels()); relevance > highest {
			found, highest = v, relevance
		}
	}
	return found
}

// before returns the value from which v got the label that causes the gap, or nil if v is the source. For the result of
// a call, it enters the callee if the source lies there, and otherwise skips to the argument.
func (e *explainer) before(v *abstractValue) (previous *abstractValue, enters bool) {
	if own := e.relevance(v.own); own > 0 && own >= e.relevance(v.bounds) {
		return nil, false
	}
	previous = e.likeliestCause(v.from)
	if v.call == nil || previous == nil {
		return previous, false
	}
	if start := e.start(previous); start.role == passed {
		return e.likeliestCause(v.call.inputs[start.input : start.input+1]), false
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
			previous, step.role = e.likeliestCause(on.inputs[v.input:v.input+1]), 0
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

// describe turns a trail into the lines of a message.
func (e *explainer) describe(trail []abstractValue) (steps []Step) {
	last := "that"
	for i, v := range trail {
		this := "the result of " + v.actor
		if v.name != "" {
			this = "`" + v.name + "`"
		}
		text := sentence(v, this, last)
		if i == 0 && e.relevance(v.own) > 0 {
			text = e.origin(v, this)
		}
		if text != "" {
			steps = append(steps, Step{v.at.owner, v.at.pos, text})
		}
		last = "that"
		if v.name != "" {
			last = this
		}
	}
	return steps
}

// sentence describes one step. this names the step's value, and last the one before it.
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
	case underOnFailure:
		return v.actor + " has `on failure`, so all that follows depends on " + last
	case observed:
		return "the model of " + v.actor + " sees " + last
	}
	return ""
}

// origin describes the first step, where the label arises.
func (e *explainer) origin(v abstractValue, this string) string {
	l := e.label(v.own)
	rank, audience := e.program.TrustChain.Name(l.Trust), FormatReaders(l.Audience.String())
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

// FormatReaders rewrites each [flow.Unknown] in a printed list, such as "$to", as the parameter "`to`".
func FormatReaders(readers string) string {
	words := strings.Split(readers, ", ")
	for i, word := range words {
		if strings.HasPrefix(word, "$") {
			words[i] = "`" + word[1:] + "`"
		}
	}
	return strings.Join(words, ", ")
}
