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

// Uncalled returns the roots of the call graph among the candidates: each one that no other reaches, and the first
// member of each cycle that nothing outside it reaches.
//
// It works like Kosaraju's algorithm. A depth-first search finishes a root after everything that the root reaches. So a
// second search, in reverse order of finishing, starts anew only at the roots.
func (p *Program) Uncalled(candidates []*Callable) map[Ref]bool {
	var finished []Ref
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
		finished = append(finished, ref)
	}
	for _, c := range candidates {
		visit(c.Ref)
	}
	order, roots := slices.Clone(finished), map[Ref]bool{}
	clear(seen)
	for _, ref := range slices.Backward(order) {
		if !seen[ref] {
			roots[ref] = true
			visit(ref)
		}
	}
	return roots
}
