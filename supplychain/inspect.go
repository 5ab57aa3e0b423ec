package supplychain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"touba/internal/diag"
	"touba/manifest"
	"touba/supplychain/internal/authority"
)

// String formats the lock for reading. It repeats what the lock says, and checks only that the review belongs to this lock.
func (k *Lock) String() string {
	var text strings.Builder
	line := func(format string, args ...any) {
		text.WriteString(diag.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	c := &k.doc.Content
	line("%s  %s", k.name, k.digest)
	if p := k.doc.Provenance; p != nil {
		line("made by %s at %s with %s, from %s", p.PreparedBy.describe(), p.PreparedAt.Format(time.RFC3339), cmp.Or(p.GeneratedBy, "touba"), p.Source.describe())
	}
	line("review: %s", k.describeReview())
	if r := k.doc.Review; r != nil {
		for _, e := range r.Evidence {
			line("  %s: %s", e.Kind, e.Path)
		}
	}
	line("files pinned on any machine: %d", len(c.all()))
	for _, name := range sortedKeys(k.doc.Platforms) {
		if p := k.currentPlatforms()[name]; p.Runtime == nil {
			line("%s: executables %d, installed files %d; the runtime is not pinned", name, len(p.Executables), len(p.Installed))
		} else {
			line("%s: executables %d, interpreters %d, installed files %d", name, len(p.Executables), len(p.Runtime.Interpreters), len(p.Installed))
		}
	}

	subjects := map[string][][2]string{}
	for _, h := range c.Handlers {
		rows := [][2]string{{"starts as", fmt.Sprintf("%q in %s", append([]string{h.Command}, h.Args...), h.Cwd)}, {"code", cmp.Or(strings.Join(h.Code, ", "), "none")}}
		if h.SDK != (sdk{}) {
			rows = append(rows, [2]string{"sdk", h.SDK.Name + " " + h.SDK.Version})
		}
		if h.Package != (packageIdentity{}) {
			rows = append(rows, [2]string{"package", strings.TrimSpace(h.Package.Name + " " + h.Package.Version)})
		}
		subjects[string(h.Tool)] = rows
	}
	for name, server := range c.Servers {
		subject := string(manifest.ServerRef(name))
		subjects[subject] = append(subjects[subject], serverRows(server)...)
	}
	for name, pinned := range c.Secrets {
		var rows [][2]string
		for _, handle := range sortedKeys(pinned) {
			rows = append(rows, [2]string{handle, pinned[handle].String()})
		}
		subjects["secrets:"+name] = rows
	}
	for subject, facts := range c.Authority {
		for _, fact := range sortedKeys(facts) {
			subjects[subject] = append(subjects[subject], [2]string{fact, authority.Format(facts[fact])})
		}
	}
	for _, subject := range sortedKeys(subjects) {
		line("")
		line("%s", subject)
		for _, row := range subjects[subject] {
			line("  %-22s %s", row[0], row[1])
		}
	}
	return text.String()
}

func (k *Lock) describeReview() string {
	r := k.doc.Review
	if r == nil {
		return "none"
	}
	if r.Status == pending {
		return pending
	}
	if digest, _ := k.doc.reviewDigest(); digest != r.Digest {
		return "void, since the lock has changed"
	}
	var names []string
	for _, reviewer := range r.Reviewers {
		names = append(names, reviewer.describe())
	}
	return fmt.Sprintf("%s by %s at %s", r.Status, strings.Join(names, ", "), r.ReviewedAt.Format(time.RFC3339))
}

func (a Actor) describe() string {
	return fmt.Sprintf("%s (%s)", a.ID, strings.TrimSuffix(a.Kind+", "+a.Role, ", "))
}

func (s Source) describe() string {
	if s.Commit == "" {
		return "a " + s.Kind + " with no commit"
	}
	text := "commit " + s.Commit
	if s.Ref != "" {
		text += " on " + s.Ref
	}
	if s.Dirty != nil && *s.Dirty {
		text += ", with uncommitted changes"
	}
	return text
}
