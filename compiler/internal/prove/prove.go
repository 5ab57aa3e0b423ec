// Package prove judges each call to a tool in a flow-checked program, without running it. It reads AIR alone.
//
// It is an abstract interpreter. Each value has two labels: the best and the worst that it can have on any
// run. A rule that holds for the worst is proved, and one that fails for the best is violated. Both tests
// are [air.Contract.Check], which the runner also calls.
//
// A callable is walked once for each set of labels that its callers pass (variant.go), so the chains of
// callers that agree share the work. A recursive call first counts as one that never returns, and whatever
// relied on that is walked again until nothing changes. Only then are the judgements gathered, by a search
// from the starts of a run. Values remember what they were made from, which gives the way from a source to
// a call (explain.go).
package prove

import (
	"slices"

	"touba/air"
	"touba/flow"
)

// mostFindings bounds the findings of one kind at one site, which different chains of callers can make many.
const mostFindings = 3

// A Site is a call to a tool, or the answer of an agent that sanitizes, for which Caller is Callee.
type Site struct {
	Caller, Callee air.Ref
	// Node is that of the statement. It is 0 for a fallback, whose At is its `on failure`, and in an agent.
	Node int
	At   air.Pos

	// Open holds the kinds of rule that are not proved, sorted.
	Open []flow.GapKind
	// Violated holds the rules that fail on some chain. Unproved holds the audience and trust
	// rules that are left to run time, outside agents, and that no authority is sure to cover.
	Violated, Unproved []*Finding
	// Invalid holds the paths of arguments that are written out, and are no plain readers.
	Invalid []string
}

type analysis struct {
	lattice
	program *air.Program
	units   []*unit
	byRef   map[air.Ref]*unit
	queue   []*variant
}

// Analyse returns the sites of a valid program, by caller and then as written. One that is not flow-checked has none.
func Analyse(program *air.Program) []*Site {
	if !program.FlowChecked() {
		return nil
	}
	a := &analysis{lattice: newLattice(), program: program}
	a.index()
	sites := a.sites()
	starts := a.starts()
	a.settle()
	a.gather(starts)
	return sites
}

func (a *analysis) sites() (all []*Site) {
	for _, u := range a.units {
		judged := slices.DeleteFunc(slices.Clone(u.sites), func(s *site) bool { return s.callee.Ref.Kind() != air.KindTool })
		if u.Ref.Kind() == air.KindAgent && u.Flow != nil {
			judged = append(judged, u.others[len(u.others)-1])
		}
		for _, s := range judged {
			s.verdict = &Site{Caller: u.Ref, Callee: s.callee.Ref, Node: s.node, At: s.pos}
			all = append(all, s.verdict)
			// These rules depend on the run, and on no label.
			if len(s.callee.Flow.RequiresAttention) > 0 {
				s.verdict.leaveOpen(flow.AttentionGap)
			}
			if len(s.callee.Flow.RequiresEffects) > 0 {
				s.verdict.leaveOpen(flow.RecordedGap)
			}
			if len(s.callee.Flow.ExcludesEffects) > 0 {
				s.verdict.leaveOpen(flow.ExcludedGap)
			}
		}
	}
	return all
}

func (s *Site) leaveOpen(kind flow.GapKind) {
	if i, found := slices.BinarySearch(s.Open, kind); !found {
		s.Open = slices.Insert(s.Open, i, kind)
	}
}

// starts analyses the program from each callable that nothing calls, and from each trigger.
func (a *analysis) starts() (starts []*call) {
	uncalled := a.uncalled()
	for _, u := range a.units {
		switch kind := u.Ref.Kind(); {
		case kind == air.KindTool || kind == air.KindFunction:
		case uncalled[u.Ref]:
			starts = append(starts, a.start(u, nil, true))
		case kind == air.KindStrategy && u.Flow != nil:
			// `input` rules say that a run may start here too. That can keep a call from being proved.
			starts = append(starts, a.start(u, nil, false))
		}
	}
	for _, t := range a.program.Triggers {
		starts = append(starts, a.start(a.byRef[t.Runs], t.Args, true))
	}
	return starts
}

func (a *analysis) start(u *unit, args []air.Arg, certain bool) *call {
	c := &call{inputs: make([]*abstractValue, len(u.Takes)+1), known: make([]known, len(u.Takes))}
	for i, arg := range args {
		c.known[i] = knownOf(arg.Value, nil)
	}
	for i, p := range u.Takes {
		// These sources never fail.
		best, _ := a.program.InputLabel(u.Callable, p.Name, readersIn(u.Callable, c.known, false, func(string) {}))
		worst, _ := a.program.InputLabel(u.Callable, p.Name, readersIn(u.Callable, c.known, true, func(string) {}))
		input := &abstractValue{bounds: bounds{a.intern(best), a.intern(worst)}, role: entered, at: place{u.Ref, u.At}, actor: u.Ref.Name(), name: p.Name}
		input.own = input.bounds
		if c.inputs[i] = input.orNil(); !certain {
			c.inputs[i] = c.inputs[i].maybe()
		}
	}
	a.enter(u, c)
	return c
}

// A chain is a call, with the chain that leads to its caller.
type chain struct {
	*call
	above   *chain
	inAgent bool
}

// gather visits each variant that a run can reach, by a shortest chain, and hands its judgements to their sites.
func (a *analysis) gather(starts []*call) {
	type visit struct {
		*variant
		inAgent bool
	}
	var queue []*chain
	visited := map[visit]bool{}
	reach := func(c *call, above *chain) {
		inAgent := c.callee.Ref.Kind() == air.KindAgent || above != nil && above.inAgent
		if !visited[visit{c.callee, inAgent}] {
			visited[visit{c.callee, inAgent}] = true
			queue = append(queue, &chain{c, above, inAgent})
		}
	}
	for _, c := range starts {
		reach(c, nil)
	}
	for ; len(queue) > 0; queue = queue[1:] {
		on := queue[0]
		for _, j := range on.callee.judgements {
			a.record(j, on)
		}
		for _, c := range on.callee.calls {
			reach(c, on)
		}
	}
}

func (a *analysis) record(j judgement, on *chain) {
	s := j.site.verdict
	add := func(list []*Finding, g flow.Gap, worst bool) []*Finding {
		same := func(f *Finding) bool {
			return f.Gap.Describe(a.program.TrustChain) == g.Describe(a.program.TrustChain) || worst && f.Gap.Kind == g.Kind
		}
		if len(list) >= mostFindings || slices.ContainsFunc(list, same) {
			return list
		}
		return append(list, &Finding{Gap: g, program: a.program, call: j.call, on: on, worst: worst})
	}
	for _, g := range j.refuted {
		s.Violated = add(s.Violated, g, false)
	}
	for _, g := range j.open {
		s.leaveOpen(g.Kind)
		if (g.Kind == flow.TrustGap || g.Kind == flow.ContainsGap) && !on.inAgent && a.program.AuthorityFor(s.Callee, g, nil) == nil {
			s.Unproved = add(s.Unproved, g, true)
		}
	}
	s.Invalid = append(s.Invalid, j.invalid...)
	slices.Sort(s.Invalid)
	s.Invalid = slices.Compact(s.Invalid)
}
