package trajectory

import (
	"slices"

	"touba/flow"
	"touba/flow/internal/jsonvalue"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// A TakenKind says what came of taking an offer.
type TakenKind string

// After the first two, the agent proposes [Taken.Call], which is released once.
const (
	Authorized  TakenKind = "authorized"
	Substituted TakenKind = "substituted"
	Returned    TakenKind = "returned"
	Declined    TakenKind = "declined"
	// StillBlocked follows a sanitizer that settled only a part.
	StillBlocked TakenKind = "blocked"
)

// Taken is what came of an offer.
type Taken struct {
	Kind TakenKind
	// Call is the call, with the sanitizer's arguments if one has rewritten them.
	Call flow.Call
	// Value is a result that was held back, once it is Returned.
	Value string
	// Authority is the one that Declined, and Reason what it said, if anything.
	Authority, Reason string
	// Block is what remains, when StillBlocked.
	Block *Block
}

// Take carries out an offer of this trajectory. The offer of a spawn needs a
// declaration, and others ignore it. After an error the offer stands, unless it is stale.
func (t *Trajectory) Take(offerID string, declared *Declaration, answers Answers) (Taken, error) {
	q := t.family.newOperation(answers)
	named := func(o Offer) bool { return o.ID == offerID }
	for _, held := range t.state.Held {
		if i := slices.IndexFunc(held.Offers, named); i >= 0 {
			return t.takeHeld(q, held, held.Offers[i].Plan)
		}
	}
	for _, waiting := range t.state.Blocks {
		i := slices.IndexFunc(waiting.Offers, named)
		if i < 0 || waiting.Epoch != t.family.state.Epoch || waiting.Call.Client != t.client {
			continue
		}
		var taken Taken
		var err error
		if plan := waiting.Offers[i].Plan; plan.InputSanitizer != "" {
			taken, err = t.substitute(q, waiting.Call, q.policy.sanitizer(plan.InputSanitizer))
		} else {
			taken, err = t.authorize(q, waiting.Call, plan, declared)
		}
		if err == nil {
			t.state.Blocks = slices.DeleteFunc(t.state.Blocks, func(other *blockedCall) bool { return other == waiting })
		}
		return taken, err
	}
	return Taken{}, diag.Errorf(errcode.OfferStale, "the offer %q is unknown, already taken, too old, or from before the label or the effects moved", offerID).
		Hintf("make the call again, and take one of its new offers")
}

// authorize asks the plan's authorities one after another, so that a denial spares the rest.
func (t *Trajectory) authorize(q *operation, call flow.Call, plan Plan, declared *Declaration) (Taken, error) {
	m := t.state.recordOf(call)
	if plan.Spawn {
		var err error
		if m.Spawn, err = t.declare(q, declared, plan.ReturnSanitizer, call.FanOut); err != nil {
			return Taken{}, err
		}
	}
	for _, ruling := range plan.Rulings {
		approved, reason := q.askAuthority(ruling, call)
		if err := q.pending(); err != nil {
			return Taken{}, err
		}
		if !approved {
			m.Denied, m.Granted, m.Spawn = append(slices.Clip(m.Denied), ruling.Authority), nil, nil
			t.state.storeRecord(call, m)
			t.state.Blocks = nil
			return Taken{Kind: Declined, Call: call, Authority: ruling.Authority, Reason: reason}, nil
		}
	}
	m.Granted = &plan
	t.state.storeRecord(call, m)
	return Taken{Kind: Authorized, Call: call}, nil
}

// substitute has a sanitizer rewrite a call's arguments, and checks the new call from the start.
func (t *Trajectory) substitute(q *operation, call flow.Call, s *Sanitizer) (Taken, error) {
	tool, err := q.policy.Match(call)
	if err != nil {
		return Taken{}, err
	}
	product := q.sanitize(s, call.Tool, string(jsonvalue.Encode(call.Arguments)), tool)
	if err := q.pending(); err != nil {
		return Taken{}, err
	}
	if call.Arguments, err = flow.ParseArguments([]byte(product)); err != nil {
		return Taken{}, err
	}
	call.Paths = nil // The host resolves the new arguments when they are proposed.
	v := verdict{call: call, record: t.state.recordOf(call)}
	v.record.Sanitized, v.record.Granted = s.Name, nil
	switch err := t.evaluate(q, &v); {
	case err != nil:
		return Taken{}, err
	case !s.Serves(v.tool):
		return Taken{}, diag.Errorf(errcode.CallArgumentsInvalid, "the arguments that %s wrote select %s, which its tags do not cover", s.Name, v.tool.title()).
			Hintf("take another offer")
	case v.allowed():
		t.state.storeRecord(call, v.record)
		return Taken{Kind: Substituted, Call: call}, nil
	}
	block, err := t.block(q, &v)
	return Taken{Kind: StillBlocked, Call: call, Block: block}, err
}
