package prove

import "touba/air"

// A value is the bounds of a label, with how they came about. Nil is public and trusted. It is immutable.
type abstractValue struct {
	bounds
	from []*abstractValue

	// A value with a role is a step of an explanation. Name is the local that holds it, if any.
	role  role
	at    place
	name  string
	actor string
	// own is the part that arises here: a delta, or the label of an input.
	own bounds
	// call is set if from holds a value of the callee's, and input if this stands for something of the caller's.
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

// A role says what a value has to do with the one before it.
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
	guarded
	observed
)

// as returns v as a step of an explanation.
func (v *abstractValue) as(r role, at place, actor, name string) *abstractValue {
	if v == nil {
		return nil
	}
	return &abstractValue{bounds: v.bounds, from: []*abstractValue{v}, role: r, at: at, actor: actor, name: name}
}

// maybe returns what some runs have of v, and others do not.
func (v *abstractValue) maybe() *abstractValue {
	if v == nil || v.best == nil {
		return v
	}
	return &abstractValue{bounds: bounds{worst: v.worst}, from: []*abstractValue{v}}
}

// orNil keeps nil the only value that restricts nothing.
func (v *abstractValue) orNil() *abstractValue {
	if v.bounds == (bounds{}) {
		return nil
	}
	return v
}
