package prove

import (
	"slices"

	"touba/air"
	"touba/internal/opcode"
)

// A unit is a callable, with what holds for it on every chain of callers.
type unit struct {
	*air.Callable
	// sites holds the calls that it makes, and callers those that are made to it.
	sites, callers []*site
	calls          map[*air.Stmt]*site
	// others holds its fallbacks or, in an agent, its capabilities and then its answer.
	others []*site
	// giving holds the statements that have a `give` within them.
	giving map[*air.Stmt]bool

	bindings map[string][]*air.Expr
	wanted   map[string]bool

	variants map[string]*variant
	// facts holds what each input has been in some variant.
	facts  map[fact]bool
	merged map[bool]*variant
}

// A site is a place that calls.
type site struct {
	owner, callee *unit
	node          int
	pos           air.Pos
	// args is nil where the arguments go by name, or a model chooses them.
	args []air.Arg
	into string

	verdict *Site
}

func (s *site) place() place { return place{s.owner.Ref, s.pos} }

func (a *analysis) index() {
	a.units = make([]*unit, len(a.program.Callables))
	a.byRef = make(map[air.Ref]*unit, len(a.units))
	for i, c := range a.program.Callables {
		a.units[i] = &unit{Callable: c}
		a.byRef[c.Ref] = a.units[i]
	}
	for _, u := range a.units {
		if len(u.Body) > 0 {
			u.calls, u.giving, u.bindings = map[*air.Stmt]*site{}, map[*air.Stmt]bool{}, map[string][]*air.Expr{}
			a.indexBlock(u, u.Body)
		}
		for _, r := range u.Rescues {
			if r.Fallback != "" {
				u.others = append(u.others, a.link(&site{owner: u, pos: r.At}, r.Fallback))
			}
		}
		if u.Ref.Kind() != air.KindAgent {
			continue
		}
		for _, ref := range u.Uses {
			u.others = append(u.others, a.link(&site{owner: u, pos: u.At}, ref))
		}
		u.others = append(u.others, &site{owner: u, callee: u, pos: u.At})
	}
	for _, u := range a.units {
		u.wantReaders()
	}
}

func (a *analysis) link(s *site, callee air.Ref) *site {
	s.callee = a.byRef[callee]
	s.owner.sites, s.callee.callers = append(s.owner.sites, s), append(s.callee.callers, s)
	return s
}

// indexBlock reports whether the statements hold a `give`.
func (a *analysis) indexBlock(u *unit, body []*air.Stmt) (gives bool) {
	for _, s := range body {
		if s.Target != "" {
			u.calls[s] = a.link(&site{owner: u, node: s.Node, pos: s.At, args: s.Args, into: s.Into}, s.Target)
		}
		if s.Kind == opcode.StmtBind {
			u.bindings[s.Into] = append(u.bindings[s.Into], s.Value)
		}
		holds := a.indexBlock(u, s.Body)
		holds = a.indexBlock(u, s.Else) || holds
		for _, c := range s.Cases {
			holds = a.indexBlock(u, c.Body) || holds
		}
		if holds {
			u.giving[s] = true
		}
		gives = gives || holds || s.Kind == opcode.StmtGive
	}
	return gives
}

// uncalled returns each callable that nothing calls, and one of each cycle that nothing outside it calls.
func (a *analysis) uncalled() map[air.Ref]bool {
	// A cycle is entered by a strategy if it has one.
	strategies := slices.DeleteFunc(slices.Clone(a.program.Callables), func(c *air.Callable) bool { return c.Ref.Kind() != air.KindStrategy })
	return a.program.Uncalled(append(strategies, a.program.Callables...))
}
