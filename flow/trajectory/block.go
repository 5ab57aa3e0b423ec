package trajectory

import (
	"fmt"
	"slices"
	"strings"

	"touba/flow"
)

// A Block is all that stands in a call's way, with the ways to lift it.
type Block struct {
	Tool string     `json:"tool"`
	Gaps []flow.Gap `json:"gaps,omitempty"`
	// Causes holds the reads that are to blame for the gaps.
	Causes    []Read     `json:"causes,omitempty"`
	Narrowing *Narrowing `json:"narrowing,omitzero"`
	// Spawn says that the call starts a child, whose return is not yet declared.
	Spawn bool `json:"spawn,omitzero"`

	// Offers is empty if the block cannot be lifted. Advice then names the tools
	// that would close a gap if they ran first.
	Offers []Offer  `json:"offers,omitempty"`
	Advice []string `json:"advice,omitempty"`

	policy *Policy
	// held says that the block is on a result, and not on a call.
	held bool
}

// A Narrowing is what a result would do to a trajectory's label.
type Narrowing struct {
	From flow.Label `json:"from"`
	To   flow.Label `json:"to"`
}

// A blockedCall is a blocked call whose offers stand.
type blockedCall struct {
	Call   flow.Call `json:"call"`
	Offers []Offer   `json:"offers"`
	// Epoch is the family's, when the offers were made.
	Epoch uint64 `json:"epoch"`
	// Age counts the trajectory's later decisions.
	Age int `json:"age,omitzero"`
}

// expireBlocks counts a decision, and forgets the blocks whose offers are stale. A host
// that stores the state at each step then does not pay for old blocks.
func (t *Trajectory) expireBlocks() {
	t.state.Blocks = slices.DeleteFunc(t.state.Blocks, func(w *blockedCall) bool {
		w.Age++
		return w.Age >= maxWaiting || w.Epoch != t.family.state.Epoch
	})
}

// block plans the remedies of a verdict and, unless the inquiry stops, offers them.
func (t *Trajectory) block(q *operation, v *verdict) (*Block, error) {
	b := &Block{Tool: v.call.Tool, Gaps: v.gaps, Spawn: v.spawns, policy: q.policy}
	if v.narrows {
		b.Narrowing = &Narrowing{t.state.Label, v.after}
	}
	plans, complete := t.plans(q, v)
	if !complete {
		b.Advice = t.prerequisites(q, v)
	}
	if err := q.pending(); err != nil {
		return nil, err
	}
	for _, read := range t.state.Reads {
		if slices.ContainsFunc(v.gaps, func(g flow.Gap) bool { return g.CausedBy(read.Label, q.directory()) }) {
			b.Causes = append(b.Causes, read)
		}
	}
	t.expireBlocks()
	if b.Offers = t.family.newOffers(plans); b.Offers != nil {
		t.state.Blocks = append(t.state.Blocks, &blockedCall{Call: v.call, Offers: b.Offers, Epoch: t.family.state.Epoch})
	}
	v.record.Granted, v.record.Spawn = nil, nil
	t.state.storeRecord(v.call, v.record)
	return b, nil
}

func (f *Family) newOffers(plans []Plan) (offers []Offer) {
	for _, plan := range plans {
		offers = append(offers, Offer{f.newID(), plan})
	}
	return offers
}

// Acceptance returns the id of the offer that needs nothing but the agent's word, or "".
func (b *Block) Acceptance() string {
	for _, offer := range b.Offers {
		if offer.Plan.IsAcceptance() {
			return offer.ID
		}
	}
	return ""
}

// Feedback tells the agent why it is blocked and what it can do.
func (b *Block) Feedback() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	chain := b.policy.Chain
	if b.held {
		line("[appa] Blocked: %s ran, and its sanitized result is held back.", b.Tool)
	} else {
		line("[appa] Blocked: %s did not run.", b.Tool)
	}
	for _, gap := range b.Gaps {
		line("- %s", gap.Describe(chain))
		for _, level := range gap.Needs {
			line("  the policy sets no source in `policy.audience.%s`", level)
		}
	}
	for _, read := range b.Causes {
		line("  because of %s (%s)", read.Source, read.Label.Describe(chain))
	}
	if n := b.Narrowing; n != nil {
		line("- its result would narrow this session from (%s) to (%s)", n.From.Describe(chain), n.To.Describe(chain))
	}
	if b.Spawn {
		line("- it starts a child, so you first declare how the child's answer returns")
	}

	switch {
	case b.held && len(b.Offers) > 0:
		line("To receive it, take one of these:")
	case len(b.Offers) > 0:
		line("To go on, take one of these, then make the call again:")
	case len(b.Advice) == 0:
		line("Nothing can lift this block.")
	}
	for _, offer := range b.Offers {
		line("- %s: execute_remedy_plan(offer_id: %q)", offer.Plan.describe(), offer.ID)
	}
	if b.Spawn && len(b.Offers) > 0 {
		line(`Pass "label" too: the most restricted label that you will take back, as {"trust": RANK, "audience": [READER]}. {} is your own.`)
	}
	for _, tool := range b.Advice {
		line("Run %s first, then make the call again.", tool)
	}
	if b.Narrowing != nil && b.policy.ContextControl && !b.Spawn && !b.held && len(b.Offers) > 0 {
		line("To keep your own label, leave this call and the work that needs it to a child.")
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func (p *Plan) describe() string {
	var steps []string
	if p.InputSanitizer != "" {
		steps = append(steps, "have "+p.InputSanitizer+" rewrite the arguments")
	}
	if p.Accept {
		steps = append(steps, "accept the narrowing for good")
	}
	for _, r := range p.Rulings {
		steps = append(steps, "ask "+r.Authority+" to approve")
	}
	if p.OutputSanitizer != "" {
		steps = append(steps, "receive the result through "+p.OutputSanitizer)
	}
	if p.Withhold {
		steps = append(steps, "run it without seeing its result")
	}
	switch {
	case p.ReturnSanitizer == AttestSchema:
		steps = append(steps, `take back an answer that fits a "return_schema" with no free text, which you pass`)
	case p.ReturnSanitizer != "":
		steps = append(steps, "take back the answer through "+p.ReturnSanitizer)
	case p.Spawn:
		steps = append(steps, "take back the answer as spoken")
	}
	return strings.Join(steps, ", and ")
}
