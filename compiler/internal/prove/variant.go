package prove

import (
	"slices"
	"strconv"
)

// These bound the variants of one callable. The first exactVariants sets of inputs each get a variant. After that, a set
// gets one only if it brings something new to one input, and after maxVariants none does. Other calls share a merged
// variant.
const (
	exactVariants = 32
	maxVariants   = 1024
)

// A call is a site with the inputs that it passes in one variant of its owner. The start of a run is a call with no
// site.
type call struct {
	site *site
	// inputs holds the arguments followed by the context, and literals what is known of the arguments' values.
	inputs   []*abstractValue
	literals []literals
	// catchable is set if a skill with `on failure` is among the callers.
	catchable bool
	callee    *variant
}

// A variant is a callable for one set of inputs. All the chains of callers that agree on those share it.
type variant struct {
	*routine
	inputs    []*abstractValue
	literals  []literals
	catchable bool

	summary
	// dependents holds the variants that have relied on the summary.
	dependents      []*variant
	running, queued bool

	// calls and judgements are from the latest walk. Earlier walks may have relied on summaries that have changed since.
	calls      []*call
	judgements []judgement
}

// A summary is what a caller learns from a call.
type summary struct {
	// returns is false as long as no path is known to return.
	returns bool
	result  *abstractValue
	// seen is the label of all that the callable has read when it returns, and failureTaint that of all that a failure
	// of it can depend on.
	seen, failureTaint *abstractValue
}

func (s summary) same(other summary) bool {
	return s.returns == other.returns && s.result.labels() == other.result.labels() &&
		s.seen.labels() == other.seen.labels() && s.failureTaint.labels() == other.failureTaint.labels()
}

// addReturn adds one path that returns.
func (s *summary) addReturn(t lattice, result, seen *abstractValue) {
	if s.returns {
		result, seen = t.mergePaths(s.result, result), t.mergePaths(s.seen, seen)
	}
	s.returns, s.result, s.seen = true, result, seen
}

// A fact is one thing that an input is known to hold.
type fact struct {
	input int
	what  string
}

// key is equal for two calls exactly if they can share a variant.
func (c *call) key() string {
	key := strconv.AppendBool(nil, c.catchable)
	for _, v := range c.inputs {
		key = strconv.AppendInt(append(key, ' '), int64(v.labels().best.number()), 10)
		key = strconv.AppendInt(append(key, ' '), int64(v.labels().worst.number()), 10)
	}
	for _, k := range c.literals {
		key = append(key, ' ')
		if len(k) > 0 {
			key = append(key, k.String()...)
		}
	}
	return string(key)
}

// recordFacts records the facts of a call's inputs, and reports whether any is new.
func (u *routine) recordFacts(inputs []*abstractValue, written []literals) (isNew bool) {
	add := func(input int, what string) {
		isNew = isNew || !u.facts[fact{input, what}]
		u.facts[fact{input, what}] = true
	}
	for i, v := range inputs {
		if best := v.labels().best; best != nil {
			add(i, strconv.Itoa(int(best.Trust)))
			for _, clause := range best.clauses {
				add(i, readersKey(clause))
			}
		}
	}
	for i, k := range written {
		add(i, "="+k.String())
	}
	return isNew
}

// enter finds the variant for a call, and analyses it if it is new.
func (a *analysis) enter(u *routine, c *call) {
	key := c.key()
	c.callee = u.variants[key]
	if c.callee != nil {
		return
	}
	if u.variants == nil {
		u.variants = map[string]*variant{}
	}
	if len(u.variants) >= exactVariants && u.facts == nil {
		u.facts, u.merged = map[fact]bool{}, map[bool]*variant{}
		for _, v := range u.variants {
			u.recordFacts(v.inputs, v.literals)
		}
	}
	if u.facts != nil && (len(u.variants) >= maxVariants || !u.recordFacts(c.inputs, c.literals)) {
		a.merge(u, c)
		return
	}
	c.callee = &variant{routine: u, inputs: make([]*abstractValue, len(c.inputs)), literals: c.literals, catchable: c.catchable}
	for i, v := range c.inputs {
		c.callee.setInput(i, v.labels())
	}
	u.variants[key] = c.callee
	a.analyse(c.callee)
}

func (v *variant) setInput(i int, to bounds) {
	input := &abstractValue{bounds: to, role: passed, input: i, actor: v.Ref.Name()}
	if i < len(v.Takes) {
		input.name = v.Takes[i].Name
	}
	v.inputs[i] = input.orNil()
}

// merge sends a call to the variant that stands for all further calls. Each of its inputs is public at best, and at
// worst the join of what those calls pass. It proves and refuses fewer calls, but none wrongly.
func (a *analysis) merge(u *routine, c *call) {
	v, changed := u.merged[c.catchable], false
	if v == nil {
		v = &variant{routine: u, inputs: make([]*abstractValue, len(c.inputs)), literals: make([]literals, len(c.literals)), catchable: c.catchable}
		changed = true
		u.merged[c.catchable] = v
	}
	for i, input := range c.inputs {
		if wider := a.combine(v.inputs[i], input.onSomeRuns()).labels(); wider != v.inputs[i].labels() {
			v.setInput(i, wider)
			changed = true
		}
	}
	c.callee = v
	if changed {
		a.analyse(v)
	}
}

// analyse walks a variant. Its summary only ever widens, so a recursion is walked a finite number of times.
func (a *analysis) analyse(v *variant) {
	if v.running {
		a.requeue(v)
		return
	}
	v.running, v.calls, v.judgements = true, nil, nil
	found, old := a.walk(v), v.summary
	v.running = false

	if found.returns {
		v.addReturn(a.lattice, found.result, found.seen)
	}
	v.failureTaint = a.combine(v.failureTaint, found.failureTaint)
	if !old.same(v.summary) {
		for _, dependent := range v.dependents {
			a.requeue(dependent)
		}
		v.dependents = nil
	}
}

func (a *analysis) requeue(v *variant) {
	if !v.queued {
		v.queued = true
		a.queue = append(a.queue, v)
	}
}

// runToFixedPoint walks again each variant that relied on a summary that has changed, until none changes.
func (a *analysis) runToFixedPoint() {
	for len(a.queue) > 0 {
		batch := slices.Clone(a.queue)
		a.queue = a.queue[:0]
		for _, v := range batch {
			v.queued = false
			a.analyse(v)
		}
	}
}
