package air

import (
	"slices"

	"touba/internal/opcode"
)

// BehindApproval returns the callables that the program reaches only after it has asked a person for an approval. A run
// must not start at one, since it would skip that approval. waits reports whether each call to a tool needs an approval.
//
// The program is walked twice, from its triggers and from the callables that nothing calls. In the second walk a path
// ends at its first approval. The result is what only the first walk reaches.
func (p *Program) BehindApproval(waits func(tool *Callable) bool) map[Ref]bool {
	asks := func(c *Callable) bool { return c.Ref.Kind() == KindTool && waits(c) || holdsApproval(c) }
	if !slices.ContainsFunc(p.Callables, asks) {
		return nil
	}
	// An agent cannot be an entry. A cycle starts at a strategy if it has one, and at one that asks if it can.
	var candidates []*Callable
	for _, wanted := range []func(*Callable) bool{
		func(c *Callable) bool { return c.Ref.Kind() == KindStrategy && asks(c) },
		func(c *Callable) bool { return c.Ref.Kind() == KindStrategy },
		asks,
		func(c *Callable) bool { return c.Ref.Kind() != KindAgent },
	} {
		for _, c := range p.Callables {
			if wanted(c) {
				candidates = append(candidates, c)
			}
		}
	}
	starts := p.Uncalled(candidates)
	for _, t := range p.Triggers {
		starts[t.Runs] = true
	}
	behind := (&programWalker{program: p}).from(starts)
	for ref := range (&programWalker{program: p, endsAtApproval: true, waits: waits}).from(starts) {
		delete(behind, ref)
	}
	return behind
}

func holdsApproval(c *Callable) (holds bool) {
	EachStatement(c.Body, func(s *Stmt) { holds = holds || s.Kind == opcode.StmtApprove })
	return holds
}

// A programWalker is one walk over all the paths of a program. It follows constants, so that it skips a branch that
// cannot be taken.
type programWalker struct {
	program        *Program
	endsAtApproval bool
	waits          func(tool *Callable) bool

	reached  map[Ref]bool
	outcomes map[Ref]outcome
	changed  bool
}

// An outcome is what the walked paths through a callable lead to.
type outcome struct {
	// returns is set if some path returns to the caller. value is the constant that all such paths give, if there is
	// one. So a helper that gives `true` only after its approval protects the body of its caller's `if`.
	returns bool
	value   constant
	// acts is set if some path calls a tool or an agent, whose failure could lead to a fallback.
	acts bool
}

// A constant is the value of a literal, or absent for `none`. Nil is any value.
type constant any

type absent struct{}

func (o *outcome) give(value constant) {
	if o.returns && o.value != value {
		value = nil
	}
	o.returns, o.value = true, value
}

// from returns all that the starts reach. A recursive call sees the outcome of the previous round, so the walk is
// repeated until no outcome changes.
func (r *programWalker) from(starts map[Ref]bool) map[Ref]bool {
	r.outcomes, r.changed = map[Ref]outcome{}, true
	for r.changed {
		r.reached, r.changed = map[Ref]bool{}, false
		for ref := range starts {
			r.call(ref)
		}
	}
	return r.reached
}

func (r *programWalker) call(ref Ref) outcome {
	if r.reached[ref] {
		return r.outcomes[ref]
	}
	r.reached[ref] = true
	c := r.program.Callable(ref)
	w := &bodyWalker{programWalker: r, outcome: r.outcomes[ref], locals: map[string]constant{}}
	switch ref.Kind() {
	case KindTool:
		w.returns = !r.endsAtApproval || !r.waits(c)
		w.acts = w.returns
	case KindAgent:
		// A model may call any of its capabilities first, or none.
		w.outcome = outcome{returns: true, acts: true}
		for _, used := range c.Uses {
			r.call(used)
		}
	default:
		w.body(c)
	}
	if w.outcome != r.outcomes[ref] {
		r.outcomes[ref], r.changed = w.outcome, true
	}
	return w.outcome
}

// A bodyWalker walks the paths through one body.
type bodyWalker struct {
	*programWalker
	outcome
	locals map[string]constant
}

func (w *bodyWalker) body(c *Callable) {
	if w.block(c.Body) {
		w.give(nil)
	}
	// A skill that asks before it does anything else falls back only after the approval.
	if !w.acts && !w.returns {
		return
	}
	for _, rescue := range c.Rescues {
		if rescue.Fallback == "" {
			continue
		}
		if fallback := w.callee(rescue.Fallback); fallback.returns {
			w.give(fallback.value)
		}
	}
}

func (w *bodyWalker) callee(ref Ref) outcome {
	o := w.call(ref)
	w.acts = w.acts || o.acts
	return o
}

// block reports whether some path runs through the statements to their end.
func (w *bodyWalker) block(body []*Stmt) bool {
	return !slices.ContainsFunc(body, func(s *Stmt) bool { return !w.statement(s) })
}

// statement reports whether some path continues after the statement.
func (w *bodyWalker) statement(s *Stmt) (continues bool) {
	value := w.evaluate(s.Value)
	// These names may have had a value in a block that has ended.
	delete(w.locals, s.Var)
	delete(w.locals, s.Into)
	mayBeEmpty := s.Value != nil && (s.Value.Op != opcode.List || len(s.Value.Args) == 0)
	switch s.Kind {
	case opcode.StmtBind:
		w.locals[s.Into] = value
	case opcode.StmtCall:
		o := w.callee(s.Target)
		w.locals[s.Into] = o.value
		return o.returns
	case opcode.StmtParallel:
		return w.callee(s.Target).returns || mayBeEmpty
	case opcode.StmtGive:
		w.give(value)
		return false
	case opcode.StmtStop:
		return false
	case opcode.StmtApprove:
		if w.endsAtApproval {
			return false
		}
		for _, c := range s.Cases {
			w.block(c.Body)
		}
	case opcode.StmtIf, opcode.StmtIfPresent, opcode.StmtWhile:
		then := value != false && value != (absent{}) && w.block(s.Body)
		otherwise := value != true && w.block(s.Else)
		return then || otherwise
	case opcode.StmtMatch:
		for _, c := range s.Cases {
			if (value == nil || value == c.Name) && w.block(c.Body) {
				continues = true
			}
		}
		return continues
	case opcode.StmtFor:
		return w.block(s.Body) || mayBeEmpty
	}
	return true
}

// evaluate returns the constant that an expression has on every walked path, or nil.
func (w *bodyWalker) evaluate(e *Expr) constant {
	if e == nil {
		return nil
	}
	switch e.Op {
	case opcode.Literal:
		return e.Value
	case opcode.None:
		return absent{}
	case opcode.Local:
		return w.locals[e.Name]
	case opcode.Not:
		if holds, known := w.evaluate(e.Args[0]).(bool); known {
			return !holds
		}
	case opcode.Equal, opcode.NotEqual:
		if a, b := w.evaluate(e.Args[0]), w.evaluate(e.Args[1]); a != nil && b != nil {
			return (a == b) == (e.Op == opcode.Equal)
		}
	case opcode.And, opcode.Or:
		decisive := e.Op == opcode.Or
		if a, b := w.evaluate(e.Args[0]), w.evaluate(e.Args[1]); a == decisive || b == decisive {
			return decisive
		} else if a == b {
			return a
		}
	}
	return nil
}
