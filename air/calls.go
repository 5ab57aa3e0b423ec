package air

import "slices"

// EachStatement visits the statements of a body, each before those nested in it.
func EachStatement(body []*Stmt, visit func(*Stmt)) {
	for _, s := range body {
		visit(s)
		EachStatement(s.Body, visit)
		EachStatement(s.Else, visit)
		for _, c := range s.Cases {
			EachStatement(c.Body, visit)
		}
	}
}

// callees returns what a callable calls or falls back to. For an agent, that is all that it uses.
func (c *Callable) callees() (refs []Ref) {
	if c.Ref.Kind() == KindAgent {
		return c.Uses
	}
	EachStatement(c.Body, func(s *Stmt) {
		if s.Target != "" {
			refs = append(refs, s.Target)
		}
	})
	for _, r := range c.Rescues {
		if r.Fallback != "" {
			refs = append(refs, r.Fallback)
		}
	}
	return refs
}

// Uncalled returns each candidate that no other candidate reaches, and the first of each
// cycle that nothing outside it reaches. A depth-first search leaves such a callable
// last among all that it reaches, so a second search in the reverse order starts only there.
func (p *Program) Uncalled(candidates []*Callable) map[Ref]bool {
	var left []Ref
	seen := make(map[Ref]bool, len(p.Callables))
	var visit func(Ref)
	visit = func(ref Ref) {
		if seen[ref] {
			return
		}
		seen[ref] = true
		for _, callee := range p.Callable(ref).callees() {
			visit(callee)
		}
		left = append(left, ref)
	}
	for _, c := range candidates {
		visit(c.Ref)
	}
	order, roots := slices.Clone(left), map[Ref]bool{}
	clear(seen)
	for _, ref := range slices.Backward(order) {
		if !seen[ref] {
			roots[ref] = true
			visit(ref)
		}
	}
	return roots
}
