package trajectory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"touba/flow"
	"touba/flow/internal/jsonvalue"
	"touba/flow/internal/reader"
)

// directory returns what this attempt has learnt of members.
func (q *operation) directory() *flow.Directory {
	if q.known == nil {
		return q.policy.Directory()
	}
	return q.known
}

// check is [Requirements.Check], with the members that it turns out to need.
func (q *operation) check(r *flow.Requirements, label flow.Label, history *flow.History) []flow.Gap {
	for {
		gaps, learnt := r.Check(label, history, q.directory()), false
		for i := range gaps {
			learnt = q.fetchMembers(gaps[i].Needs) || learnt
		}
		if !learnt {
			return gaps
		}
	}
}

// holds runs a test with the members that it turns out to need. One that stays undecided does not hold.
func (q *operation) holds(test func(*flow.Directory) flow.Truth) bool {
	for {
		if t := test(q.directory()); !q.fetchMembers(t.Needs) {
			return t.Holds
		}
	}
}

// fetchMembers adds the members of some names to the directory, and reports whether it could add any.
func (q *operation) fetchMembers(names []string) (learnt bool) {
	for _, name := range names {
		if _, known := q.directory().Members[name]; known {
			continue
		}
		if members, ok := q.members(name); ok {
			if q.known == nil {
				q.known = new(*q.policy.Directory())
			}
			put(&q.known.Members, name, members)
			learnt = true
		}
	}
	return learnt
}

// members returns the readers of a key of [Directory.Members], if the policy has a source for it and that has answered.
func (q *operation) members(name string) (members []string, ok bool) {
	switch _, segments := splitCollection(name); {
	case segments != nil:
		return q.collection(name)
	case reader.Provider(name) != "":
		principal, ok := q.resolve(name)
		return []string{principal}, ok
	case name == flow.Self.String() && q.principal != "":
		return []string{q.principal}, true
	}
	parts := q.policy.Audiences[name]
	ok = parts != nil
	if ok && name == flow.Internal.String() && (q.principal != "" || q.policy.Audiences[flow.Self.String()] != nil) {
		members, ok = q.members(flow.Self.String())
	}
	for _, part := range parts {
		more, answered := q.collection(part)
		members, ok = append(members, more...), ok && answered
	}
	return members, ok
}

func (p *Policy) audienceQuestion(source string, artifact object) Question {
	return newQuestion(AskAudience, source, object{"templates": append([]string{}, sortedKeys(p.Sources[source].Templates)...)}, artifact)
}

// collection returns the members of `@provider:selector`.
func (q *operation) collection(mention string) ([]string, bool) {
	name, selector, _ := strings.Cut(mention[1:], ":")
	source := q.policy.Sources[name]
	if source == nil {
		return nil, false
	}
	var reply struct {
		Members []string `json:"members"`
	}
	ok := q.ask(q.policy.audienceQuestion(name, object{"selector": selector}), func(data []byte) error {
		if err := readAnswer(data, &reply); err != nil {
			return err
		}
		if reply.Members == nil {
			return errors.New(`it has no "members"`)
		}
		if slices.ContainsFunc(reply.Members, func(m string) bool { return !isMember(m, name) }) {
			return fmt.Errorf("a member is neither an e-mail address nor `%s:<id>`", name)
		}
		return nil
	})
	if !ok {
		return nil, false
	}
	// A source gives the address of each member that it can. Another that does its look-ups may know more.
	for i, member := range reply.Members {
		if source.Lookup != "" && reader.Provider(member) != "" {
			principal, resolved := q.resolve(member)
			reply.Members[i], ok = principal, ok && resolved
		}
	}
	return reply.Members, ok
}

// resolve returns the principal of `provider:id`, which is the reader itself if it has no other name.
func (q *operation) resolve(name string) (principal string, ok bool) {
	own := reader.Provider(name)
	asked := own
	if source := q.policy.Sources[own]; source != nil && source.Lookup != "" {
		asked = source.Lookup
	}
	switch source := q.policy.Sources[asked]; {
	case source == nil:
		return "", false
	case source.Readers != nil && source.Readers[name] != "":
		return source.Readers[name], true
	case source.Readers != nil:
		return name, true
	}
	ok = q.ask(q.policy.audienceQuestion(asked, object{"member": name}), func(data []byte) error {
		value, err := jsonvalue.Decode(data)
		fields, _ := value.(map[string]any)
		named, present := fields["principal"]
		principal, _ = named.(string)
		switch {
		case err != nil:
			return err
		case !present || len(fields) > 1:
			return errors.New(`it must have "principal" and nothing else`)
		case named == nil:
			principal = name
		case !isMember(principal, own) && !isMember(principal, asked):
			return fmt.Errorf("the principal is neither an e-mail address nor `%s:<id>`", own)
		}
		return nil
	})
	return principal, ok
}

// isMember reports whether a source may name this reader.
func isMember(name, source string) bool {
	if prefix := reader.Provider(name); prefix != "" {
		return prefix == source && len(name) > len(prefix)+1
	}
	local, domain, _ := strings.Cut(name, "@")
	return local != "" && domain != "" && !strings.Contains(domain, "@") && !strings.ContainsAny(name, " \t\r\n")
}
