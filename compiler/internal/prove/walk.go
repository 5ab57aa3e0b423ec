package prove

import (
	"touba/air"
	"touba/flow"
	"touba/internal/opcode"
)

// A walker follows one body, as the interpreter would on every path at once.
type walker struct {
	*analysis
	v      *variant
	found  summary
	locals map[string]*abstractValue
	known  map[string]known
	state
	// guarded is set while a failure may be caught: all that has been seen is then context.
	guarded bool
}

// A state is what one statement leaves to the next.
type state struct {
	// lasting holds the conditions under which the body could already have given, and seen all that it has looked at.
	lasting, seen *abstractValue
	// ended is set where no path arrives.
	ended bool
}

func (a *analysis) walk(v *variant) summary {
	w := &walker{analysis: a, v: v, locals: map[string]*abstractValue{}, known: map[string]known{}, guarded: v.guarded || len(v.Rescues) > 0}
	for i, p := range v.Takes {
		w.locals[p.Name] = v.inputs[i]
		if v.known[i] != nil {
			w.known[p.Name] = v.known[i]
		}
		w.see(v.inputs[i])
	}
	if v.Ref.Kind() == air.KindAgent {
		w.agent()
		return w.found
	}
	start := w.state
	w.block(v.Body, nil)
	if !w.ended {
		// Only a body with no `gives` runs off its end, and nothing in a program can read its result.
		w.give(nil, nil, v.At)
	}
	for _, fallback := range v.others {
		w.state = state{seen: w.both(start.seen, w.found.risked)}
		if result := w.call(fallback, nil); !w.ended {
			w.give(result, nil, fallback.pos)
		}
	}
	return w.found
}

func (w *walker) at(pos air.Pos) place { return place{w.v.Ref, pos} }

func (w *walker) see(v *abstractValue) {
	w.seen, w.found.risked = w.both(w.seen, v), w.both(w.found.risked, v.maybe())
}

// watched returns what has been seen, as a step that says why it matters.
func (w *walker) watched() *abstractValue {
	if len(w.v.Rescues) == 0 {
		return w.seen.as(guarded, w.at(w.v.At), "a caller of "+w.v.Ref.Name(), "")
	}
	return w.seen.as(guarded, w.at(w.v.Rescues[0].At), w.v.Ref.Name(), "")
}

// context returns that of a statement, given the conditions around it.
func (w *walker) context(around *abstractValue) *abstractValue {
	context := w.both(w.both(around, w.lasting), w.v.inputs[len(w.v.Takes)])
	if w.guarded {
		return w.both(context, w.watched())
	}
	return context
}

func (w *walker) give(v, around *abstractValue, pos air.Pos) {
	v = w.both(v, w.both(around, w.lasting))
	if len(w.v.Rescues) > 0 {
		v = w.both(v, w.watched())
	}
	w.found.note(w.lattice, v.as(given, w.at(pos), w.v.Ref.Name(), ""), w.seen)
	w.ended = true
}

func (w *walker) expression(e *air.Expr) (v *abstractValue) {
	eachLocal(e, func(name string) { v = w.both(v, w.locals[name]) })
	return v
}

// block walks statements, whose names end with it.
func (w *walker) block(body []*air.Stmt, around *abstractValue) {
	for _, s := range body {
		if !w.ended {
			w.statement(s, around)
		}
	}
	for _, s := range body {
		delete(w.locals, s.Into)
		delete(w.known, s.Into)
	}
}

func (w *walker) statement(s *air.Stmt, around *abstractValue) {
	at, v := w.at(s.At), w.expression(s.Value)
	// No variable hides a name, so its label may stay. That of a `parallel` can share its name with the result.
	if s.Var != "" {
		w.locals[s.Var] = v.as(computed, at, "", s.Var)
	}
	switch s.Kind {
	case opcode.StmtBind:
		w.locals[s.Into] = v.as(computed, at, "", s.Into)
		if w.v.wanted[s.Into] {
			w.known[s.Into] = knownOf(s.Value, w.known)
		}
	case opcode.StmtCall:
		w.locals[s.Into] = w.call(w.v.unit.calls[s], around)
	case opcode.StmtParallel:
		// The results count even for the best label: a call that passes only with an empty list is a mistake.
		before := w.state
		results := w.call(w.v.unit.calls[s], w.condition(s, v, around))
		w.locals[s.Into] = w.both(results, v.as(computed, at, "", s.Into))
		w.state = w.meet(before, w.state)
	case opcode.StmtGive:
		w.give(v, around, s.At)
	case opcode.StmtStop:
		w.ended = true
	case opcode.StmtAsk:
		w.answer(s, v, around)
	case opcode.StmtApprove:
		approval := w.both(w.answer(s, v, around), w.expression(s.Approval.TimeoutMS).as(computed, at, "", s.Into))
		w.locals[s.Into] = approval
		inside := w.condition(s, approval, around)
		approved := w.state
		for _, c := range s.Cases {
			w.block(c.Body, inside)
			w.state = approved
		}
	case opcode.StmtIf, opcode.StmtIfPresent:
		w.branches(w.condition(s, v, around), s.Body, s.Else)
	case opcode.StmtMatch:
		bodies := make([][]*air.Stmt, len(s.Cases))
		for i, c := range s.Cases {
			bodies[i] = c.Body
		}
		w.branches(w.condition(s, v, around), bodies...)
	case opcode.StmtFor, opcode.StmtWhile:
		w.loop(s.Body, w.condition(s, v, around))
	}
}

// condition returns the conditions around what a statement holds. If that can give, its condition lasts.
func (w *walker) condition(s *air.Stmt, v, around *abstractValue) *abstractValue {
	if v == nil {
		return around
	}
	if w.v.giving[s] {
		w.lasting = w.both(w.lasting, v.as(testedAbove, w.at(s.At), string(s.Kind), ""))
	}
	return w.both(around, v.as(tested, w.at(s.At), string(s.Kind), ""))
}

// meet returns the state where two paths come together.
func (w *walker) meet(a, b state) state {
	switch {
	case a.ended:
		return b
	case b.ended:
		return a
	}
	return state{lasting: w.oneOf(a.lasting, b.lasting), seen: w.oneOf(a.seen, b.seen)}
}

func (w *walker) branches(around *abstractValue, bodies ...[]*air.Stmt) {
	before, after := w.state, state{ended: true}
	for _, body := range bodies {
		w.state = before
		w.block(body, around)
		after = w.meet(after, w.state)
	}
	w.state = after
}

// loop walks a body until a pass leaves nothing new to the next.
func (w *walker) loop(body []*air.Stmt, around *abstractValue) {
	for {
		before := w.state
		w.block(body, around)
		w.state = w.meet(before, w.state)
		if w.lasting.labels() == before.lasting.labels() && w.seen.labels() == before.seen.labels() {
			return
		}
	}
}

// answer binds what a person replies: it is trusted, and has the audience of what they were shown, and of why.
func (w *walker) answer(s *air.Stmt, shown, around *abstractValue) *abstractValue {
	shown = w.both(shown, w.context(around))
	audience := func(l *label) *label { return w.intern(flow.Label{Audience: l.get().Audience}) }
	reply := &abstractValue{
		bounds: bounds{audience(shown.labels().best), audience(shown.labels().worst)},
		from:   []*abstractValue{shown}, role: answered, at: w.at(s.At), name: s.Into,
	}
	w.locals[s.Into] = reply.orNil()
	w.see(w.locals[s.Into])
	return w.locals[s.Into]
}

// call makes the call of a statement or a fallback.
func (w *walker) call(s *site, around *abstractValue) *abstractValue {
	params := s.callee.Takes
	c := &call{site: s, inputs: make([]*abstractValue, len(params)+1), known: make([]known, len(params))}
	for i, p := range params {
		e := &air.Expr{Op: opcode.Local, Name: p.Name}
		if s.args != nil {
			e = s.args[i].Value
		}
		if c.inputs[i] = w.expression(e); s.callee.wanted[p.Name] {
			c.known[i] = knownOf(e, w.known)
		}
	}
	// A function calls no tool, so its context changes nothing.
	if s.callee.Ref.Kind() != air.KindFunction {
		c.inputs[len(params)], c.guarded = w.context(around), w.guarded
	}
	return w.invoke(c)
}

func (w *walker) invoke(c *call) *abstractValue {
	s := c.site
	if s.callee.Ref.Kind() == air.KindTool {
		result := w.judge(c)
		w.see(result)
		return result
	}
	w.enter(s.callee, c)
	w.v.calls = append(w.v.calls, c)
	c.callee.dependents = append(c.callee.dependents, w.v)
	back := func(v *abstractValue, name string) *abstractValue {
		if v = v.as(returned, s.place(), s.callee.Ref.Name(), name); v != nil {
			v.call = c
		}
		return v
	}
	result := back(c.callee.result, s.into)
	w.see(result)
	w.see(back(c.callee.seen, ""))
	w.see(back(c.callee.risked, ""))
	w.ended = !c.callee.returns
	return result
}

// agent walks an invocation. At best the model has observed nothing. At worst it has
// observed all that its capabilities can give or fail on, when called with all of that.
func (w *walker) agent() {
	uses, answer := w.v.others[:len(w.v.others)-1], w.v.others[len(w.v.others)-1]
	w.see(w.v.inputs[len(w.v.Takes)])
	var label *abstractValue
	for settled := false; !settled; settled = w.seen.labels() == label.labels() {
		label = w.seen.as(observed, w.at(w.v.At), w.v.Ref.Name(), "")
		for _, s := range uses {
			c := &call{site: s, inputs: make([]*abstractValue, len(s.callee.Takes)+1), known: make([]known, len(s.callee.Takes)), guarded: w.guarded}
			for i := range c.inputs {
				c.inputs[i] = label
			}
			before := w.state
			w.invoke(c)
			w.state = state{seen: w.oneOf(before.seen, w.seen)}
		}
	}
	result := label
	if w.v.Flow != nil {
		result = w.judge(&call{site: answer, inputs: []*abstractValue{label, nil}})
	}
	w.found.note(w.lattice, result, w.seen)
}
