package guard

import (
	"touba/flow"
	"touba/flow/trajectory"
)

const stepShelf = "step"

// A step is the journal's entry for what moved a trajectory, from which a replay test is written.
type step struct {
	// Child is empty for a step on the root's label.
	Child string `json:"child,omitempty"`

	// A call was Released, or Blocked, or both while observing.
	Call     *flow.Call         `json:"call,omitzero"`
	Released bool               `json:"released,omitzero"`
	Blocked  bool               `json:"blocked,omitzero"`
	Offers   []trajectory.Offer `json:"offers,omitempty"`
	// Inert says that running the blocked call would move neither the label nor the effects.
	Inert bool `json:"inert,omitzero"`
	// Effects says that the released call has some.
	Effects bool `json:"effects,omitzero"`
	// Secret says that the call's arguments held a known secret, and are left out.
	Secret bool `json:"secret,omitzero"`

	// Offer was taken, and Taken came of it, with the Call to propose next.
	Offer string               `json:"offer,omitempty"`
	Taken trajectory.TakenKind `json:"taken,omitempty"`

	// Unsettled is a call with effects that did not succeed.
	Unsettled string `json:"unsettled,omitempty"`
	// Narrowed is what changed the label without a call.
	Narrowed string `json:"narrowed,omitempty"`
	// Reset says that the trajectory started afresh.
	Reset bool `json:"reset,omitzero"`
}

func (o *operation) keepStep(s step) {
	s.Child, s.Narrowed, s.Unsettled = o.rules.mask(o.acting()), o.rules.mask(s.Narrowed), o.rules.mask(s.Unsettled)
	// An offer can hold an argument too, as the reader that an authority is asked about.
	if o.rules.holdsSecret(s) {
		s.Offers = nil
		if s.Call != nil {
			s.Call, s.Secret = &flow.Call{Tool: o.rules.mask(s.Call.Tool)}, true
		}
	}
	o.keep(stepShelf, s)
}

func (o *operation) blockStep(call flow.Call, b *trajectory.Block) step {
	s := step{Call: &call, Blocked: true, Offers: b.Offers}
	if tool, err := o.policy.Match(call); err == nil && tool.Annotator == nil {
		s.Inert = b.Narrowing == nil && len(tool.Contract.Effects) == 0
	}
	return s
}
