package trajectory

import (
	"cmp"
	"slices"

	"touba/flow"
)

// A Plan is one way to lift a block. Its steps run in the order of the fields.
type Plan struct {
	// InputSanitizer rewrites the arguments. It is a whole plan: a fresh check follows.
	InputSanitizer string `json:"input_sanitizer,omitempty"`

	// Accept takes the narrowing for good.
	Accept  bool     `json:"accept,omitzero"`
	Rulings []Ruling `json:"rulings,omitempty"`
	// OutputSanitizer and Withhold each keep the result, as it comes, from the agent.
	OutputSanitizer string `json:"output_sanitizer,omitempty"`
	Withhold        bool   `json:"withhold,omitzero"`

	// Spawn says that taking the plan declares how a child returns: through
	// ReturnSanitizer, or as spoken.
	Spawn           bool   `json:"spawn,omitzero"`
	ReturnSanitizer string `json:"return_sanitizer,omitempty"`
}

// A Ruling is the gaps that one authority is asked to approve.
type Ruling struct {
	Authority string     `json:"authority"`
	Gaps      []flow.Gap `json:"gaps"`
}

// An Offer is a plan that [Trajectory.Take] carries out.
type Offer struct {
	ID   string `json:"id"`
	Plan Plan   `json:"plan"`
}

// IsAcceptance reports whether the plan needs nothing but the agent's word.
func (p *Plan) IsAcceptance() bool { return p.Accept && len(p.Rulings) == 0 && !p.Spawn }

// approves reports whether one of the plan's rulings is on this very requirement.
func (p *Plan) approves(g flow.Gap) bool {
	return slices.ContainsFunc(p.Rulings, func(r Ruling) bool {
		return slices.ContainsFunc(r.Gaps, func(ruled flow.Gap) bool {
			return ruled.Kind == g.Kind && ruled.Name == g.Name && ruled.Trust == g.Trust && ruled.Readers.Equal(g.Readers)
		})
	})
}

// withinPermits reports whether each ruling of a plan still lies within its authority's permits.
func (q *operation) withinPermits(p *Plan) bool {
	for _, r := range p.Rulings {
		permits := &q.policy.authority(r.Authority).Permits
		for _, gap := range r.Gaps {
			if !q.holds(func(d *flow.Directory) flow.Truth { return permits.Covers(gap, d) }) {
				return false
			}
		}
	}
	return true
}

// plans lists the sound ways to lift a block, the least powerful first, and says whether any settles it in full.
func (t *Trajectory) plans(q *operation, v *verdict) (plans []Plan, complete bool) {
	// A gap that is still undecided needs a level that has no source. Nobody can judge it.
	for i := range v.gaps {
		if len(v.gaps[i].Needs) > 0 {
			return nil, false
		}
	}
	for _, s := range q.policy.Sanitizers {
		if t.inputSanitizerHelps(q, v, s) {
			plans = append(plans, Plan{InputSanitizer: s.Name})
		}
	}
	limit := cmp.Or(q.policy.MaxPlans, DefaultMaxPlans)
	assignments := q.assignments(v, limit)
	if assignments == nil {
		return plans, false
	}
	ways, returns := t.narrowingRemedies(q, v), returnRoutes(q.policy, v)
	for _, rulings := range assignments {
		for _, plan := range ways {
			for _, route := range returns {
				plan.Rulings, plan.Spawn, plan.ReturnSanitizer = rulings, v.spawns, route
				plans = append(plans, plan)
			}
		}
	}
	return plans[:min(len(plans), limit)], len(ways) > 0
}

func (t *Trajectory) inputSanitizerHelps(q *operation, v *verdict, s *Sanitizer) bool {
	if !s.OnInput || s.Transition.ToReaders == nil || !s.Serves(v.tool) || v.call.Spawn || v.call.FanOut || v.record.Sanitized != "" {
		return false
	}
	return slices.ContainsFunc(v.gaps, func(g flow.Gap) bool {
		return g.Kind == flow.ContainsGap && q.holds(func(d *flow.Directory) flow.Truth { return flow.Only(*s.Transition.ToReaders).Contains(g.Readers, d) })
	}) && q.sanitizerAccepts(s, t.state.Label)
}

// sanitizerAccepts reports whether a sanitizer may take data of this label.
func (q *operation) sanitizerAccepts(s *Sanitizer, data flow.Label) bool {
	return len(q.check(&s.Transition.From, data, nil)) == 0
}

// assignments returns each way to give every gap to an authority that covers
// it. It returns nil if some gap has none, and one empty way if there is no gap.
func (q *operation) assignments(v *verdict, limit int) [][]Ruling {
	var competent [][]*Authority
	for _, gap := range v.gaps {
		found := q.eligibleAuthorities(v, gap)
		if found == nil {
			return nil
		}
		competent = append(competent, found)
	}
	all := [][]Ruling{nil}
	for i, gap := range v.gaps {
		var longer [][]Ruling
		for _, rulings := range all {
			for _, authority := range competent[i] {
				longer = append(longer, assign(rulings, authority.Name, gap))
			}
		}
		all = longer[:min(len(longer), limit)]
	}
	return all
}

func assign(rulings []Ruling, authority string, gap flow.Gap) []Ruling {
	rulings = slices.Clone(rulings)
	i := slices.IndexFunc(rulings, func(r Ruling) bool { return r.Authority == authority })
	if i < 0 {
		return append(rulings, Ruling{authority, []flow.Gap{gap}})
	}
	rulings[i].Gaps = append(slices.Clip(rulings[i].Gaps), gap)
	return rulings
}

// eligibleAuthorities returns the authorities that may rule on a gap. One whose permits
// for it include another's comes after that one, and otherwise the policy's order holds.
func (q *operation) eligibleAuthorities(v *verdict, gap flow.Gap) []*Authority {
	var found []*Authority
	for _, a := range q.policy.Authorities {
		if a.Serves(v.tool, gap) && !slices.Contains(v.record.Denied, a.Name) &&
			q.holds(func(d *flow.Directory) flow.Truth { return a.Permits.Covers(gap, d) }) {
			found = append(found, a)
		}
	}
	if len(found) > 1 {
		power := map[*Authority]int{}
		for _, a := range found {
			for _, other := range found {
				if permitsInclude(&a.Permits, &other.Permits, gap.Kind, q.directory()) {
					power[a]++
				}
			}
		}
		slices.SortStableFunc(found, func(a, b *Authority) int { return power[a] - power[b] })
	}
	return found
}

// permitsInclude reports whether p covers every gap of one kind that other does. Both cover some.
func permitsInclude(p, other *flow.Permits, kind flow.GapKind, d *flow.Directory) bool {
	switch kind {
	case flow.TrustGap:
		return p.TrustBelow.Meets(*other.TrustBelow)
	case flow.ContainsGap:
		return flow.Only(p.AudienceMissing).Contains(other.AudienceMissing, d).Holds
	case flow.AttentionGap:
		return slices.Contains(p.Attention, "*") || !slices.Contains(other.Attention, "*")
	}
	return true
}

// narrowingRemedies returns the ways to settle a call's narrowing, or one empty plan if it has none.
func (t *Trajectory) narrowingRemedies(q *operation, v *verdict) []Plan {
	if !v.narrows {
		return []Plan{{}}
	}
	var ways []Plan
	if t.mayAccept(q, v.after) {
		ways = append(ways, Plan{Accept: true})
	}
	if v.tool.Confined || q.policy.Confined[v.call.Tool] {
		for _, s := range t.outputSanitizers(q, v.tool.Tags, v.contract.Delta, nil) {
			ways = append(ways, Plan{OutputSanitizer: s})
		}
		if len(v.contract.Effects) > 0 {
			ways = append(ways, Plan{Withhold: true})
		}
	}
	return ways
}

// outputSanitizers returns the unused ones whose product would spare the trajectory some of a result's label.
func (t *Trajectory) outputSanitizers(q *operation, tags []string, result flow.Label, used []string) (names []string) {
	raw := t.state.Label.Combine(result)
	for _, s := range q.policy.Sanitizers {
		if !s.OnOutput || s.Name == AttestSchema || !s.Serves(&Tool{Tags: tags}) || slices.Contains(used, s.Name) {
			continue
		}
		if left := t.state.Label.Combine(s.Transition.Apply(result)); !left.Combine(raw).Equal(left) && q.sanitizerAccepts(s, result) {
			names = append(names, s.Name)
		}
	}
	return names
}

// returnRoutes returns "" for an answer as spoken, and for a spawn each sanitizer that a child may return through.
func returnRoutes(p *Policy, v *verdict) []string {
	routes := []string{""}
	for _, s := range p.Sanitizers {
		if v.spawns && s.acceptsChildAnswers() && (s.Name != AttestSchema || !v.call.FanOut) {
			routes = append(routes, s.Name)
		}
	}
	return routes
}

// prerequisites returns the tools that would close a gap if they ran first.
func (t *Trajectory) prerequisites(q *operation, v *verdict) (tools []string) {
	for _, gap := range v.gaps {
		if gap.Kind != flow.RecordedGap && gap.Kind != flow.WithinGap {
			continue
		}
		for _, tool := range q.policy.Tools {
			helps := slices.Contains(tool.Contract.Effects, gap.Name)
			if gap.Kind == flow.WithinGap {
				delta := tool.Contract.Delta.Audience
				helps = !delta.IsPublic() && gap.Label.Audience.Intersect(delta).Within(gap.Readers, q.directory()).Holds
			}
			if helps && !slices.Contains(tools, tool.Written) {
				tools = append(tools, tool.Written)
			}
		}
	}
	return tools
}
