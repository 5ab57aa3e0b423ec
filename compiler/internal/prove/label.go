package prove

import (
	"touba/flow"
)

// maxClauses bounds an audience, because operations on one take quadratic time. Beyond it, a worst label becomes
// stricter and a best label less strict, which leaves more to run time.
const maxClauses = 32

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

// A lattice interns labels, and caches the results of join and meet.
type lattice struct {
	interned     map[labelKey]*label
	joins, meets map[[2]*label]*label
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
		key.audience += readersKey(c)
	}
	if t.interned[key] == nil {
		t.interned[key] = &label{l, len(t.interned) + 1, clauses}
	}
	return t.interned[key]
}

// readersKey returns a text that is different for different lists. String alone is ambiguous, since it does not quote
// groups.
func readersKey(r flow.Readers) string { return quoted(r.Entries()) + r.String() }

// join returns the label of data that is computed from both a and b.
func (t lattice) join(a, b *label) *label {
	switch {
	case a == nil:
		return b
	case b == nil || a == b:
		return a
	}
	result, ok := t.joins[[2]*label{a, b}]
	if !ok {
		result = t.intern(a.Combine(b.Label))
		t.joins[[2]*label{a, b}] = result
	}
	return result
}

// meet returns the strictest label that is no stricter than a, and no stricter than b.
func (t lattice) meet(a, b *label) *label {
	switch {
	case a == nil || b == nil:
		return nil
	case a == b:
		return a
	}
	one, ok := t.meets[[2]*label{a, b}]
	if !ok {
		var clauses []flow.Readers
		for _, x := range a.clauses {
			for _, y := range b.clauses {
				clauses = append(clauses, x.Union(y))
			}
		}
		one = t.truncate(min(a.Trust, b.Trust), clauses)
		t.meets[[2]*label{a, b}] = one
	}
	return one
}

// truncate makes a label from the first maxClauses clauses. Dropping a clause can only make the audience wider.
func (t lattice) truncate(trust flow.Trust, clauses []flow.Readers) *label {
	l := flow.Label{Trust: trust}
	for _, c := range clauses[:min(len(clauses), maxClauses)] {
		l.Audience = l.Audience.Intersect(flow.Only(c))
	}
	return t.intern(l)
}

// bounds encloses the labels that a value can have at run time. The zero value is public and trusted.
type bounds struct{ best, worst *label }

// bounded applies maxClauses. A worst label with too many clauses becomes one that nobody may read.
func (t lattice) bounded(best, worst *label) bounds {
	if best != nil && len(best.clauses) > maxClauses {
		best = t.truncate(best.Trust, best.clauses)
	}
	if worst != nil && len(worst.clauses) > maxClauses {
		worst = t.truncate(worst.Trust, []flow.Readers{{}})
	}
	return bounds{best, worst}
}

// combine returns the value that is computed from both a and b.
func (t lattice) combine(a, b *abstractValue) *abstractValue {
	if a == nil || b == nil {
		return orElse(a, b)
	}
	return pair(t.bounded(t.join(a.best, b.best), t.join(a.worst, b.worst)), a, b)
}

// mergePaths returns the value that is a on some runs and b on the others.
func (t lattice) mergePaths(a, b *abstractValue) *abstractValue {
	x, y := a.labels(), b.labels()
	return pair(t.bounded(t.meet(x.best, y.best), t.join(x.worst, y.worst)), a, b)
}

// pair returns a value with the given bounds that comes from a and b. It reuses either one if it can, to keep
// explanations short.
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
