package flow

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// An Audience is the set of those who may read: the readers that are in every
// one of its clauses. The zero value has no clause and is public. It is immutable.
type Audience struct {
	// clauses is in normal form: sorted, with at most one that is plain, and
	// none that another fits inside. Nobody is one empty clause.
	clauses []Readers
}

// Only returns the audience of one list. That of the empty list is nobody.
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

// implies reports whether b adds nothing to a.
func (a Audience) implies(b Audience) bool {
	for _, wide := range b.clauses {
		if !slices.ContainsFunc(a.clauses, func(c Readers) bool { return c.subsetOf(wide) }) {
			return false
		}
	}
	return true
}

func normalise(clauses []Readers) []Readers {
	var merged []Readers
	plain := -1
	for _, c := range clauses {
		switch {
		case !c.isPlain():
			merged = append(merged, c)
		case plain < 0:
			plain, merged = len(merged), append(merged, c)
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

// Equal reports whether two audiences have one normal form.
func (a Audience) Equal(b Audience) bool {
	return slices.EqualFunc(a.clauses, b.clauses, func(x, y Readers) bool { return compareReaders(x, y) == 0 })
}

// IsPublic reports whether everybody may read.
func (a Audience) IsPublic() bool { return len(a.clauses) == 0 }

// Clauses returns the lists that a reader must be in, all of them.
func (a Audience) Clauses() []Readers { return slices.Clone(a.clauses) }

// String spells the audience for a person.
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
	return json.Marshal(append([]Readers{}, a.clauses...))
}

// UnmarshalJSON reads a list of clauses.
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
