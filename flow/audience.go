package flow

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"touba/internal/jsonenc"
)

// An Audience is the set of people who may read some data. It is stored as a list of clauses, and a
// reader must be in every clause. This form lets two audiences be intersected without knowing the
// members of any group. The zero value has no clause and is public. An Audience is immutable.
type Audience struct {
	// clauses is in the form that normalise returns. The audience with no readers has one empty
	// clause.
	clauses []Readers
}

// Only returns the audience that consists of these readers. An empty list allows nobody.
func Only(r Readers) Audience {
	if r.IsPublic() {
		return Audience{}
	}
	return Audience{[]Readers{r}}
}

// Intersect returns the audience of those who are in both.
func (a Audience) Intersect(b Audience) Audience {
	switch {
	case a.implies(b):
		return a
	case b.implies(a):
		return b
	}
	return Audience{normalise(slices.Concat(a.clauses, b.clauses))}
}

// implies reports whether each clause of b includes some clause of a, so that intersecting a with b
// would change nothing.
func (a Audience) implies(b Audience) bool {
	for _, wide := range b.clauses {
		if !slices.ContainsFunc(a.clauses, func(c Readers) bool { return c.subsetOf(wide) }) {
			return false
		}
	}
	return true
}

// normalise returns the normal form of a list of clauses. It intersects all clauses that list only
// plain readers into one, drops each clause that includes another, and sorts the rest. This keeps a
// label from growing when the same data is combined into it again.
func normalise(clauses []Readers) []Readers {
	var merged []Readers
	plain := -1
	for _, c := range clauses {
		switch {
		case !c.isPlain():
			merged = append(merged, c)
		case plain < 0:
			plain = len(merged)
			merged = append(merged, c)
		default:
			merged[plain].people = slices.DeleteFunc(slices.Clone(merged[plain].people), func(p string) bool { return !has(c.people, p) })
		}
	}
	var kept []Readers
	for _, c := range merged {
		if !slices.ContainsFunc(kept, func(k Readers) bool { return k.subsetOf(c) }) {
			kept = append(slices.DeleteFunc(kept, c.subsetOf), c)
		}
	}
	slices.SortFunc(kept, compareReaders)
	return kept
}

// Equal reports whether two audiences have the same normal form.
func (a Audience) Equal(b Audience) bool {
	return slices.EqualFunc(a.clauses, b.clauses, func(x, y Readers) bool { return compareReaders(x, y) == 0 })
}

// IsPublic reports whether everybody may read.
func (a Audience) IsPublic() bool { return len(a.clauses) == 0 }

// Clauses returns the audience's lists of readers. A reader must be in all of them.
func (a Audience) Clauses() []Readers { return slices.Clone(a.clauses) }

// String formats the audience for a message.
func (a Audience) String() string {
	switch len(a.clauses) {
	case 0:
		return Public.String()
	case 1:
		return a.clauses[0].String()
	}
	parts := make([]string, len(a.clauses))
	for i, c := range a.clauses {
		parts[i] = "[" + c.String() + "]"
	}
	return "those in " + strings.Join(parts, " and in ")
}

// MarshalJSON writes a list of clauses: [] is public, and [[]] is nobody.
func (a Audience) MarshalJSON() ([]byte, error) {
	return jsonenc.Marshal(append([]Readers{}, a.clauses...))
}

// UnmarshalJSON reads a list of clauses. It refuses null, which would otherwise be read as public.
func (a *Audience) UnmarshalJSON(data []byte) error {
	var clauses []Readers
	if err := json.Unmarshal(data, &clauses); err != nil {
		return err
	}
	if clauses == nil {
		return errors.New("an audience is a list of lists, and never null")
	}
	*a = Audience{normalise(slices.DeleteFunc(clauses, Readers.IsPublic))}
	return nil
}
