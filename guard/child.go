package guard

import (
	"context"

	"touba/flow"
	"touba/flow/trajectory"
	"touba/guard/internal/message"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace/event"
)

// StartChild starts a child of the released spawn with this call id, or of the
// only spawn that awaits one if spawnID is empty. It returns the terms on
// which the child's answer returns, which the host shows to the child.
// A child starts once: a second start would give it new input under its old label.
func (t *Trajectory) StartChild(ctx context.Context, spawnID, childID string) (terms string, err error) {
	if childID == "" {
		return "", diag.Errorf(errcode.GuardEventInvalid, "the child has no id").Hintf("give each child an id of its own")
	}
	if err := message.CheckID("the child's id", childID); err != nil {
		return "", err
	}
	return perform(ctx, t.Child(""), refusedAs(event.ChildRefused), func(o *operation) (string, error) {
		o.about.ChildID = childID
		switch spawns := o.awaiting(spawnID, t.prompt); {
		case o.engine.Trajectory(childID) != nil:
			return "", diag.Errorf(errcode.GuardChildUnknown, "the child %q has already started", childID).Hintf("start a new child, with an id of its own")
		case len(spawns) == 0 && o.shared():
			o.record(event.ChildStarted.With(event.Child{SharesLabel: true}))
			return "", nil
		case len(spawns) != 1:
			return "", diag.Errorf(errcode.GuardChildUnknown, "%d released spawns could have started this child, and it needs exactly one", len(spawns)).
				Hintf("propose the spawn first, and name it when the child starts")
		default:
			spawn := spawns[0]
			child, err := o.engine.StartChild(spawn.CallID, childID)
			if err != nil {
				return "", err
			}
			if !spawn.Ended {
				spawn.Children = append(spawn.Children, childID)
			}
			o.tidy()
			o.record(event.ChildStarted.With(event.Child{CallID: spawn.CallID, Label: o.describe(child.Label())}))
			return child.Terms(), nil
		}
	})
}

// Return offers a child's answer to its parent. If it is withheld, the reason
// is for the child, which may answer again. An answer that has crossed may be
// repeated as it crossed, and then passes as it is.
func (t *Trajectory) Return(ctx context.Context, answer string) (trajectory.Delivery, error) {
	return perform(ctx, t, refusedAs(event.ReturnRefused), func(o *operation) (trajectory.Delivery, error) {
		asIs := trajectory.Delivery{Kind: flow.AsIs, Value: answer}
		if o.child != "" && !o.separate() {
			o.record(event.ChildReturned.With(event.Return{Delivery: string(flow.AsIs), SharesLabel: true}))
			return asIs, nil
		}
		if crossed, ok := o.agent.Answer(); ok && crossed == answer {
			o.record(event.ChildReturned.With(event.Return{Delivery: string(flow.AsIs), Again: true}))
			return asIs, nil
		}
		before := o.engine.Root().Label()
		delivery, err := o.agent.Return(answer, o.answers)
		switch {
		case err != nil:
			return delivery, err
		case delivery.Kind != flow.AsIs && o.options.Observe:
			o.engine.Root().Narrow("the answer of the child "+o.child, o.agent.Label())
			o.record(event.ReturnWouldBlock.With(event.None{}))
			delivery = asIs
		case delivery.Kind == flow.Withheld:
			o.record(event.ReturnRefused.With(event.Refusal{Reason: "withheld"}))
		default:
			o.record(event.ChildReturned.With(event.Return{Delivery: string(delivery.Kind)}))
		}
		if after := o.engine.Root().Label(); !after.Equal(before) {
			last := &o.log[len(o.log)-1]
			last.Data = last.In(event.Guard{RootLabel: o.describe(after)})
			o.keep(stepShelf, step{Narrowed: "the answer of a child"})
		}
		return delivery, nil
	})
}

// Answer returns the last answer of this child that crossed to its parent, or nil.
func (t *Trajectory) Answer(ctx context.Context) (*string, error) {
	return perform(ctx, t, refusedAs(event.ReturnRefused), func(o *operation) (answer *string, _ error) {
		if text, crossed := o.agent.Answer(); crossed {
			answer = &text
		}
		return answer, nil
	})
}
