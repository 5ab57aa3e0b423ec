package prove

import (
	"touba/flow"
)

// mostClauses bounds an audience, whose operations are quadratic. Beyond it a
// worst label becomes stricter and a best label less so, which leaves more to run time.
const mostClauses = 32

// A label is interned, so that equal labels are one pointer. Nil restricts nothing.
type label struct {
	flow.Label
	id      int
	clauses []flow.Readers
}

func (l *label) get() flow.Label {
	if l == nil {
		return flow.Label{}
	}
	return l.Label
}

func (l *label) number() int {
	if l == nil {
		return 0
	}
	return l.id
}

// A lattice interns labels, and remembers the operations on them.
type lattice struct {
	interned      map[labelKey]*label
	joined, eased map[[2]*label]*label
}

type labelKey struct {
	trust    flow.Trust
	audience string
}

func newLattice() lattice {
	return lattice{map[labelKey]*label{}, map[[2]*label]*label{}, map[[2]*label]*label{}}
}

func (t lattice) intern(l flow.Label) *label {
	if l.IsZero() {
		return nil
	}
	clauses := l.Audience.Clauses()
	key := labelKey{trust: l.Trust}
	for _, c := range clauses {
		key.audience += spell(c)
	}
	if t.interned[key] == nil {
		t.interned[key] = &label{l, len(t.interned) + 1, clauses}
	}
	return t.interned[key]
}

// spell names a list beyond doubt: String quotes single readers, but not groups.
func spell(r flow.Readers) string { return quoted(r.Entries()) + r.String() }

// join returns the label of what is made from both.
func (t lattice) join(a, b *label) *label {
	switch {
	case a == nil:
		return b
	case b == nil || a == b:
		return a
	}
	both, ok := t.joined[[2]*label{a, b}]
	if !ok {
		both = t.intern(a.Combine(b.Label))
		t.joined[[2]*label{a, b}] = both
	}
	return both
}

// either returns the strictest label that is no stricter than a, and no stricter than b.
func (t lattice) either(a, b *label) *label {
	switch {
	case a == nil || b == nil:
		return nil
	case a == b:
		return a
	}
	one, ok := t.eased[[2]*label{a, b}]
	if !ok {
		var clauses []flow.Readers
		for _, x := range a.clauses {
			for _, y := range b.clauses {
				clauses = append(clauses, x.Union(y))
			}
		}
		one = t.within(min(a.Trust, b.Trust), clauses)
		t.eased[[2]*label{a, b}] = one
	}
	return one
}

// within makes a label of as many of the clauses as fit.
func (t lattice) within(trust flow.Trust, clauses []flow.Readers) *label {
	l := flow.Label{Trust: trust}
	for _, c := range clauses[:min(len(clauses), mostClauses)] {
		l.Audience = l.Audience.Intersect(flow.Only(c))
	}
	return t.intern(l)
}

// Bounds enclose the labels that a value can have at run time. The zero value is public and trusted.
type bounds struct{ best, worst *label }

func (t lattice) bounded(best, worst *label) bounds {
	if best != nil && len(best.clauses) > mostClauses {
		best = t.within(best.Trust, best.clauses)
	}
	if worst != nil && len(worst.clauses) > mostClauses {
		worst = t.within(worst.Trust, []flow.Readers{{}})
	}
	return bounds{best, worst}
}

// both returns what is made from a and b.
func (t lattice) both(a, b *abstractValue) *abstractValue {
	if a == nil || b == nil {
		return orElse(a, b)
	}
	return pair(t.bounded(t.join(a.best, b.best), t.join(a.worst, b.worst)), a, b)
}

// oneOf returns what is a on some runs, and b on the others.
func (t lattice) oneOf(a, b *abstractValue) *abstractValue {
	x, y := a.labels(), b.labels()
	return pair(t.bounded(t.either(x.best, y.best), t.join(x.worst, y.worst)), a, b)
}

func pair(of bounds, a, b *abstractValue) *abstractValue {
	switch of {
	case a.labels():
		return a
	case b.labels():
		return b
	}
	return &abstractValue{bounds: of, from: []*abstractValue{a, b}}
}

func orElse(a, b *abstractValue) *abstractValue {
	if a != nil {
		return a
	}
	return b
}
