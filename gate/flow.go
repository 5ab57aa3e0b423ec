package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"touba/air"
	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace/event"
)

// Labels is what a flow-checked program knows of the data in one call.
type Labels struct {
	Contract *air.Contract
	Args     []flow.Label
	Context  flow.Label
	// Reads holds the sources that those labels come from.
	Reads []Read
}

// A Read is a place at which restricted data entered a run: a call, or an input of the entry.
type Read struct {
	Source air.Ref
	Input  string
	At     diag.Place
	Label  flow.Label
}

// A Ruling is the gaps of one call that the authorities of one role may approve.
type Ruling struct {
	Role        string
	Authorities []air.Ref
	// Gaps says what is missing. It can quote an argument, so no trace holds it.
	Gaps []string
}

// authorize checks the call's flow contract, gets its approvals and reserves its
// effects, all in one step, so that two branches cannot both be the first to have an effect.
func (p *passage) authorize(ctx context.Context) error {
	if p.Labels == nil {
		return p.awaitApproval(ctx, nil)
	}
	p.effects.Lock()
	defer p.effects.Unlock()
	effects := p.Labels.Contract.Effects
	// An earlier attempt at this very call holds a reservation, which is no gap and which stays.
	if p.Attempt > 0 {
		p.history.Settle(effects, flow.Failed)
		p.Effects = flow.Indeterminate
		defer p.history.Reserve(effects)
	}
	rulings, err := p.checkFlow()
	if err == nil {
		err = p.awaitApproval(ctx, rulings)
	}
	if err != nil {
		return err
	}
	if p.Attempt == 0 {
		p.history.Reserve(effects)
	}
	p.reserved = true
	p.record(event.FlowAuthorized.With(event.Flow{Effects: effects, Rulings: len(rulings)}))
	return nil
}

// checkFlow returns who must approve which gaps, or the violation if some gap has no authority.
func (p *passage) checkFlow() (rulings []Ruling, err error) {
	l, directory := p.Labels, &flow.Directory{Members: p.Manifest.Audiences}
	var uncovered []flow.Gap
	for _, gap := range l.Contract.Check(l.Args, l.Context, &p.history, directory) {
		authority := p.Program.AuthorityFor(p.Tool.Ref, gap, directory)
		if authority == nil {
			uncovered = append(uncovered, gap)
			continue
		}
		i := slices.IndexFunc(rulings, func(r Ruling) bool { return r.Role == authority.Role })
		if i < 0 {
			i, rulings = len(rulings), append(rulings, Ruling{Role: authority.Role})
		}
		if !slices.Contains(rulings[i].Authorities, authority.Ref) {
			rulings[i].Authorities = append(rulings[i].Authorities, authority.Ref)
		}
		rulings[i].Gaps = append(rulings[i].Gaps, gap.Describe(p.Program.TrustChain))
	}
	if len(uncovered) == 0 {
		return rulings, nil
	}
	problem, details := Violation(p.Program, "the call to "+p.Tool.Ref.Name(), uncovered, l.Reads, directory)
	p.Details = event.Details{Violation: &details}
	p.record(event.FlowRefused.With(details))
	return nil, problem
}

// Violation explains gaps that nobody may approve, and gives the trace their kinds and the reads to blame.
func Violation(program *air.Program, what string, gaps []flow.Gap, reads []Read, d *flow.Directory) (*diag.Diagnostic, event.Violation) {
	var kinds []string
	var causes []event.Cause
	problem := diag.Errorf(errcode.FlowViolation, "")
	for _, gap := range gaps {
		if !slices.Contains(kinds, string(gap.Kind)) {
			kinds = append(kinds, string(gap.Kind))
		}
		problem.Notef(diag.Place{}, "%s", gap.Describe(program.TrustChain))
		if problem.Hint == "" {
			problem.Hint = remedy(program, gap)
		}
	}
	for _, read := range reads {
		if !slices.ContainsFunc(gaps, func(g flow.Gap) bool { return g.CausedBy(read.Label, d) }) {
			continue
		}
		cause, name := event.Cause{Ref: read.Source, Source: read.At.String(), Parameter: read.Input}, "the result of "+read.Source.Name()
		if read.Input != "" {
			name = "the input `" + read.Input + "`"
		}
		causes = append(causes, cause)
		problem.Notef(read.At, "%s is %s", name, read.Label.Describe(program.TrustChain))
	}
	problem.Message = fmt.Sprintf("%s breaks its flow contract (%s)", what, strings.Join(kinds, ", "))
	return problem, event.Violation{Gaps: kinds, Causes: causes}
}

func remedy(program *air.Program, gap flow.Gap) string {
	switch gap.Kind {
	case flow.TrustGap:
		return "make the call with values, and under conditions, that come from trusted sources"
	case flow.RecordedGap:
		for _, c := range program.Callables {
			if c.Flow != nil && slices.Contains(c.Flow.Effects, gap.Name) {
				return "call " + c.Ref.Name() + " first"
			}
		}
		return "no tool of the program has that effect"
	case flow.ExcludedGap:
		return "that effect has happened, or may have: the call cannot be made again in this run"
	case flow.AttentionGap:
		return "only an `authority` that permits this attention can approve it"
	}
	if len(gap.Needs) > 0 {
		return fmt.Sprintf(`list the members of %s under "audiences" in the manifest`, strings.Join(gap.Needs, " and "))
	}
	return "send it only to those who may read it, or pass it through a sanitizer first"
}

// settleEffects ends the call's reservation. Only a call that never started, or that says so itself, has had no effect.
func (p *passage) settleEffects(err error) {
	if !p.reserved {
		return
	}
	problem, _ := errors.AsType[*diag.Diagnostic](err)
	switch {
	case err == nil:
		p.Effects = flow.Succeeded
	case p.Attempt == 0 && (!p.started || problem != nil && problem.Code == errcode.ToolHandlerReportedError && !p.Irreversible):
		p.Effects = flow.Failed
	default:
		p.Effects = flow.Indeterminate
	}
	p.Settle(p.Labels.Contract.Effects, p.Effects)
}

// Reserve notes the effects of a call that an earlier turn of the run started.
func (g *Gate) Reserve(effects []string) {
	g.effects.Lock()
	defer g.effects.Unlock()
	g.history.Reserve(effects)
}

// Settle says what became of a call whose effects are reserved.
func (g *Gate) Settle(effects []string, outcome flow.Outcome) {
	g.effects.Lock()
	defer g.effects.Unlock()
	g.history.Settle(effects, outcome)
}

// newCallID numbers calls, but for a flow-checked program, where a count would tell a handler what ran before.
func (p *passage) newCallID() string {
	p.number = p.Calls.Add(1)
	if p.Labels != nil {
		return fmt.Sprintf("call:%s:%s", p.RunID, rand.Text())
	}
	return fmt.Sprintf("call:%s:%d", p.RunID, p.number)
}
