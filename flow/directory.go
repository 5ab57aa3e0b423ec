package flow

import (
	"slices"

	"touba/flow/internal/reader"
)

// A Directory is what is known of who is in which audience. A nil one knows nothing.
type Directory struct {
	// Members lists readers under "self", "internal" and "@group". An absent
	// key is unknown, which is not the same as empty.
	Members map[string][]string

	// Within holds the level that a group, such as "@payroll", is declared to
	// lie inside. It is believed.
	Within map[string]Level

	// Providers are those whose readers, written `provider:id`, may have another
	// name. Members lists that one name under the reader.
	Providers []string
}

// A Truth is the result of a test on audiences: it holds, fails, or is undecided.
type Truth struct {
	Holds bool

	// Needs names the missing keys of [Directory.Members], and each [Unknown]
	// as "$name", on which an undecided test depends.
	Needs []string
}

// Fails reports whether the test fails whoever the members are.
func (t Truth) Fails() bool { return !t.Holds && len(t.Needs) == 0 }

var (
	holds = Truth{Holds: true}
	fails = Truth{}
)

// undecidedIfAny holds if nothing is needed.
func undecidedIfAny(needs []string) Truth {
	if len(needs) == 0 {
		return holds
	}
	return Truth{Needs: sortedSet(needs)}
}

// Contains tests whether each of the readers is in the audience.
func (a Audience) Contains(r Readers, d *Directory) Truth {
	if a.IsPublic() {
		return holds
	}
	if r.IsPublic() {
		return fails
	}
	var needs []string
	for _, clause := range a.clauses {
		if r.subsetOf(clause) {
			continue
		}
		if r.isPlain() && clause.isPlain() {
			return fails
		}
		rest := d.notDeclaredWithin(r, clause)
		if rest.IsZero() {
			continue
		}
		if clause.IsZero() && rest.hasUnknown() {
			return fails
		}
		wanted, unknownWanted := d.expand(rest)
		allowed, unknownAllowed := d.expand(clause)
		if len(unknownWanted) == 0 && subset(wanted, allowed) {
			continue
		}
		if len(unknownAllowed) == 0 && !subset(wanted, allowed) {
			return fails
		}
		needs = slices.Concat(needs, unknownWanted, unknownAllowed)
	}
	return undecidedIfAny(needs)
}

// Within tests whether the whole audience is among the readers.
func (a Audience) Within(r Readers, d *Directory) Truth {
	if r.IsPublic() {
		return holds
	}
	if a.IsPublic() {
		return fails
	}
	if slices.ContainsFunc(a.clauses, func(c Readers) bool { return d.notDeclaredWithin(c, r).IsZero() }) {
		return holds
	}
	allowed, needs := d.expand(r)
	// outside is the readers that r is not known to have, and that are in every known clause.
	var outside []string
	bounded := false
	for _, clause := range a.clauses {
		members, unknown := d.expand(clause)
		switch {
		case len(unknown) > 0:
			needs = append(needs, unknown...)
		case !bounded:
			bounded, outside = true, slices.DeleteFunc(slices.Clone(members), func(m string) bool { return has(allowed, m) })
		default:
			outside = slices.DeleteFunc(outside, func(m string) bool { return !has(members, m) })
		}
	}
	if bounded && len(outside) == 0 {
		return holds
	}
	return Truth{Needs: sortedSet(needs)}
}

// notDeclaredWithin returns the part of x that declarations alone do not put inside y.
func (d *Directory) notDeclaredWithin(x, y Readers) Readers {
	var rest Readers
	if x.level > y.level {
		rest.level = x.level
	}
	for _, group := range x.groups {
		if level := d.within(group); !has(y.groups, group) && (level == 0 || level > y.level) {
			rest.groups = append(rest.groups, group)
		}
	}
	for _, person := range x.people {
		if !has(y.people, person) {
			rest.people = append(rest.people, person)
		}
	}
	return rest
}

func (d *Directory) within(group string) Level {
	if d == nil {
		return 0
	}
	return d.Within[group]
}

// expand returns the sorted members of a list that is not public, as far as
// they are known, and the names whose members are not. The members are read-only.
func (d *Directory) expand(r Readers) (members, unknown []string) {
	if r.isPlain() {
		return r.people, nil
	}
	if d == nil {
		d = new(Directory)
	}
	names := slices.Clone(r.groups)
	if r.level != 0 {
		names = append(names, r.level.String())
	}
	if r.level == Internal {
		if _, ok := d.Members[Self.String()]; ok {
			names = append(names, Self.String())
		}
		for group, level := range d.Within {
			if level == Self || level == Internal {
				names = append(names, group)
			}
		}
	}
	for _, person := range r.people {
		if slices.Contains(d.Providers, reader.Provider(person)) {
			names = append(names, person)
		} else {
			members = append(members, person)
		}
	}
	for _, name := range names {
		listed, ok := d.Members[name]
		if !ok {
			unknown = append(unknown, name)
		}
		for _, member := range listed {
			members = append(members, reader.Canonical(member))
		}
	}
	return sortedSet(members), unknown
}
