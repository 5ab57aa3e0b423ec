package prove

import "touba/air"

// An abstractValue stands for a value at run time: the bounds of its label, and the values that it comes from. Nil is
// public and trusted. It is immutable.
type abstractValue struct {
	bounds
	from []*abstractValue

	// A value with a role is one step of an explanation. name is the local that holds it, if any, and actor is the
	// callable or the keyword that the step mentions.
	role  role
	at    place
	name  string
	actor string
	// own is the part of the label that arises at this step: a tool's delta, or the label of a run's input.
	own bounds
	// call is set on a value that a callee returned. input is the position of a value that a caller passed.
	call  *call
	input int
}

func (v *abstractValue) labels() bounds {
	if v == nil {
		return bounds{}
	}
	return v.bounds
}

// A place is a position within a declaration.
type place struct {
	owner air.Ref
	pos   air.Pos
}

// A role says how a value comes from the one before it. The function sentence has the wording of each.
type role int

const (
	computed role = iota + 1
	entered
	passed
	returned
	given
	tested
	testedAbove
	answered
	underOnFailure
	observed
)

// as returns v as a step of an explanation.
func (v *abstractValue) as(r role, at place, actor, name string) *abstractValue {
	if v == nil {
		return nil
	}
	return &abstractValue{bounds: v.bounds, from: []*abstractValue{v}, role: r, at: at, actor: actor, name: name}
}

// onSomeRuns returns a value that is v on some runs, and public and trusted on the others.
func (v *abstractValue) onSomeRuns() *abstractValue {
	if v == nil || v.best == nil {
		return v
	}
	return &abstractValue{bounds: bounds{worst: v.worst}, from: []*abstractValue{v}}
}

// orNil returns nil for a value that restricts nothing, so that such a value has only one form.
func (v *abstractValue) orNil() *abstractValue {
	if v.bounds == (bounds{}) {
		return nil
	}
	return v
}
