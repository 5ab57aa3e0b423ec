package describe

import (
	"slices"

	"touba/air"
	"touba/compiler"
	"touba/flow"
	"touba/internal/opcode"
)

// This file finds which sources reach which call sites. For each source it makes a copy of the
// program in which only that source has a label, and asks the compiler's prover about the copy.
// The result is exact, since a rule holds for a combination of labels if and only if it holds for each.

// A source is where a label arises: a tool's delta, a sanitizer's output, or a parameter of a run.
type source struct {
	owner air.Ref
	param string
	label flow.Label
}

// An arrival is a source's data at a call site, with the verdict on that data alone.
type arrival struct {
	source  int
	verdict compiler.Verdict
}

func unknownReaders(path string) (flow.Readers, error) { return flow.Unknown(path), nil }

func sourcesOf(p *air.Program) (found []source) {
	for _, c := range p.Callables {
		if c.Ref.Kind() == air.KindStrategy {
			for _, param := range c.Takes {
				if label, _ := p.InputLabel(c, param.Name, unknownReaders); !label.IsZero() {
					found = append(found, source{c.Ref, param.Name, label})
				}
			}
		} else if contract, _ := p.Contract(c, unknownReaders); !contract.Result().IsZero() {
			found = append(found, source{c.Ref, "", contract.Result()})
		}
	}
	return found
}

// arrivals returns, for each of the program's call sites, the sources that can reach it in an argument or in its context.
func arrivals(p *air.Program, sites []compiler.CallSite, sources []source) [][]arrival {
	found := make([][]arrival, len(sites))
	for i, s := range sources {
		alone := isolate(p, s)
		var judged []compiler.CallSite
		for j, probed := range compiler.CallSites(demandAll(alone)) {
			if !leavesLabelOpen(probed) {
				continue
			}
			verdict := compiler.Proved
			if leavesLabelOpen(sites[j]) {
				if judged == nil {
					judged = compiler.CallSites(alone)
				}
				if leavesLabelOpen(judged[j]) {
					verdict = judged[j].Verdict
				}
			}
			found[j] = append(found[j], arrival{i, verdict})
		}
	}
	return found
}

func leavesLabelOpen(s compiler.CallSite) bool {
	return slices.Contains(s.Open, flow.TrustGap) || slices.Contains(s.Open, flow.ContainsGap)
}

// isolate returns a copy of the program with no source but one.
func isolate(p *air.Program, kept source) *air.Program {
	alone := withFlows(p, func(c *air.Callable, f *air.Flow) {
		f.Inputs = nil
		if c.Ref == kept.owner {
			if written, ok := c.Flow.Inputs[kept.param]; ok {
				f.Inputs = map[string]air.Label{kept.param: written}
			}
			return
		}
		if f.Delta != nil {
			f.Delta = new(air.Label)
		}
		if s := f.SanitizesTrust; s != nil {
			f.SanitizesTrust = &air.Change[string]{From: s.From, To: p.TrustChain.Name(0)}
		}
		if s := f.SanitizesAudience; s != nil {
			f.SanitizesAudience = &air.Change[[]string]{From: s.From, To: flow.Everybody().Entries()}
		}
	})
	alone.Triggers = nil
	for _, t := range p.Triggers {
		unlabelled := *t
		unlabelled.Args = slices.Clone(t.Args)
		for i, arg := range t.Args {
			if arg.Value.Op == opcode.Payload && (t.Runs != kept.owner || arg.Name != kept.param) {
				unlabelled.Args[i].Value = &air.Expr{Op: opcode.Local} // Like a payload, this has an unknown value, but it has no label.
			}
		}
		alone.Triggers = append(alone.Triggers, &unlabelled)
	}
	return alone
}

// demandAll returns a copy of the program in which any label at all leaves a rule of its call site open.
func demandAll(p *air.Program) *air.Program {
	return withFlows(p, func(c *air.Callable, f *air.Flow) {
		if c.Ref.Kind() != air.KindStrategy {
			f.RequiresTrust = []air.TrustRule{{Rank: p.TrustChain.Name(0)}}
			f.RequiresAudience = air.Readers{Entries: flow.Everybody().Entries()}
		}
	})
}

// withFlows returns a copy of the program whose `flow` clauses are changed.
func withFlows(p *air.Program, change func(original *air.Callable, f *air.Flow)) *air.Program {
	changed := *p
	changed.Callables = slices.Clone(p.Callables)
	for i, c := range p.Callables {
		if c.Flow != nil {
			callable, f := *c, *c.Flow
			change(c, &f)
			callable.Flow, changed.Callables[i] = &f, &callable
		}
	}
	return &changed
}
