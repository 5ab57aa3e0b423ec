package prove

import (
	"slices"
	"strconv"
)

// A callable is analysed for this many different sets of inputs. After that only a set that brings
// something new to one input gets a variant of its own, and after mostVariants none does.
const (
	freeVariants = 32
	mostVariants = 1024
)

// A call is one way in which a site enters its callee. A run's start has no site.
type call struct {
	site *site
	// inputs holds the arguments and then the context, and known what is written out of the arguments.
	inputs []*abstractValue
	known  []known
	// guarded is set below a skill with `on failure`.
	guarded bool
	callee  *variant
}

// A variant is a callable for one set of inputs. All the chains of callers that agree on those share it.
type variant struct {
	*unit
	inputs  []*abstractValue
	known   []known
	guarded bool

	summary
	// dependents holds the variants that have relied on the summary.
	dependents      []*variant
	running, queued bool

	// calls and judgements come from the last analysis, the only one that relies on no provisional summary.
	calls      []*call
	judgements []judgement
}

// A summary is what a caller learns from a call.
type summary struct {
	// returns is false as long as no path is known to return.
	returns bool
	result  *abstractValue
	// seen is all that it has looked at when it returns, and risked all that a failure can depend on.
	seen, risked *abstractValue
}

func (s summary) same(other summary) bool {
	return s.returns == other.returns && s.result.labels() == other.result.labels() &&
		s.seen.labels() == other.seen.labels() && s.risked.labels() == other.risked.labels()
}

// note adds one way to return.
func (s *summary) note(t lattice, result, seen *abstractValue) {
	if s.returns {
		result, seen = t.oneOf(s.result, result), t.oneOf(s.seen, seen)
	}
	s.returns, s.result, s.seen = true, result, seen
}

// A fact is one thing that an input is known to hold.
type fact struct {
	input int
	what  string
}

func (c *call) key() string {
	key := strconv.AppendBool(nil, c.guarded)
	for _, v := range c.inputs {
		key = strconv.AppendInt(append(key, ' '), int64(v.labels().best.number()), 10)
		key = strconv.AppendInt(append(key, ' '), int64(v.labels().worst.number()), 10)
	}
	for _, k := range c.known {
		if key = append(key, ' '); len(k) > 0 {
			key = append(key, k.String()...)
		}
	}
	return string(key)
}

// learn records the facts of a call's inputs, and reports whether one is new.
func (u *unit) learn(inputs []*abstractValue, written []known) (novel bool) {
	add := func(input int, what string) {
		novel = novel || !u.facts[fact{input, what}]
		u.facts[fact{input, what}] = true
	}
	for i, v := range inputs {
		if best := v.labels().best; best != nil {
			add(i, strconv.Itoa(int(best.Trust)))
			for _, clause := range best.clauses {
				add(i, spell(clause))
			}
		}
	}
	for i, k := range written {
		add(i, "="+k.String())
	}
	return novel
}

// enter finds the variant for a call, and analyses it if it is new.
func (a *analysis) enter(u *unit, c *call) {
	key := c.key()
	if c.callee = u.variants[key]; c.callee != nil {
		return
	}
	if u.variants == nil {
		u.variants = map[string]*variant{}
	}
	if len(u.variants) >= freeVariants && u.facts == nil {
		u.facts, u.merged = map[fact]bool{}, map[bool]*variant{}
		for _, v := range u.variants {
			u.learn(v.inputs, v.known)
		}
	}
	if u.facts != nil && (len(u.variants) >= mostVariants || !u.learn(c.inputs, c.known)) {
		a.merge(u, c)
		return
	}
	c.callee = &variant{unit: u, inputs: make([]*abstractValue, len(c.inputs)), known: c.known, guarded: c.guarded}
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

// merge sends a call to the variant that stands for all the remaining ones: its inputs are
// the worst of theirs, and at best public. It proves less and refutes less, and neither wrongly.
func (a *analysis) merge(u *unit, c *call) {
	v, changed := u.merged[c.guarded], false
	if v == nil {
		v, changed = &variant{unit: u, inputs: make([]*abstractValue, len(c.inputs)), known: make([]known, len(c.known)), guarded: c.guarded}, true
		u.merged[c.guarded] = v
	}
	for i, input := range c.inputs {
		if wider := a.both(v.inputs[i], input.maybe()).labels(); wider != v.inputs[i].labels() {
			v.setInput(i, wider)
			changed = true
		}
	}
	if c.callee = v; changed {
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
		v.note(a.lattice, found.result, found.seen)
	}
	if v.risked = a.both(v.risked, found.risked); !old.same(v.summary) {
		for _, dependent := range v.dependents {
			a.requeue(dependent)
		}
		v.dependents = nil
	}
}

func (a *analysis) requeue(v *variant) {
	if !v.queued {
		v.queued, a.queue = true, append(a.queue, v)
	}
}

// settle walks again whatever relied on a summary that has changed since.
func (a *analysis) settle() {
	for len(a.queue) > 0 {
		batch := slices.Clone(a.queue)
		a.queue = a.queue[:0]
		for _, v := range batch {
			v.queued = false
			a.analyse(v)
		}
	}
}
