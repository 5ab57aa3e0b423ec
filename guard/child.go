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

// StartChild starts a child of the released spawn with this call id. If spawnID is empty, exactly one spawn must
// be waiting for a child. It returns the conditions on the child's answer, which the host shows to the child.
//
// A child can start only once, because a second start would give it new input under its old label.
func (t *Trajectory) StartChild(ctx context.Context, spawnID, childID string) (terms string, err error) {
	if childID == "" {
		return "", diag.Errorf(errcode.GuardEventInvalid, "the child has no id").Hintf("give each child an id of its own")
	}
	if err := message.CheckID("the child's id", childID); err != nil {
		return "", err
	}
	return perform(ctx, t.Child(""), refusedAs(event.ChildRefused), func(o *operation) (string, error) {
		o.scope.ChildID = childID
		spawns := o.candidateSpawns(spawnID, t.prompt)
		switch {
		case o.engine.Trajectory(childID) != nil:
			return "", diag.Errorf(errcode.GuardChildUnknown, "the child %q has already started", childID).Hintf("start a new child, with an id of its own")
		case len(spawns) == 0 && o.childrenShareLabel():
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
			o.pruneSpawns()
			o.record(event.ChildStarted.With(event.Child{CallID: spawn.CallID, Label: o.describe(child.Label())}))
			return child.Terms(), nil
		}
	})
}

// Return checks a child's answer on its way to the parent. If the answer is withheld, the reason is meant for
// the child, which may answer again. A child may repeat the text that was last delivered, and it then passes
// unchanged.
func (t *Trajectory) Return(ctx context.Context, answer string) (trajectory.Delivery, error) {
	return perform(ctx, t, refusedAs(event.ReturnRefused), func(o *operation) (trajectory.Delivery, error) {
		asIs := trajectory.Delivery{Kind: flow.AsIs, Value: answer}
		if o.child != "" && !o.childHasOwnLabel() {
			o.record(event.ChildReturned.With(event.Return{Delivery: string(flow.AsIs), SharesLabel: true}))
			return asIs, nil
		}
		if delivered, ok := o.agent.Answer(); ok && delivered == answer {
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
			o.journal(stepPrefix, step{Narrowed: "the answer of a child"})
		}
		return delivery, nil
	})
}

// Answer returns the last answer of this child that was delivered to its parent, or nil.
func (t *Trajectory) Answer(ctx context.Context) (*string, error) {
	return perform(ctx, t, refusedAs(event.ReturnRefused), func(o *operation) (answer *string, _ error) {
		if text, delivered := o.agent.Answer(); delivered {
			answer = &text
		}
		return answer, nil
	})
}
