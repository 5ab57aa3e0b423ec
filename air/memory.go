package air

import (
	"cmp"
	"slices"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// A Laundering is a memory that gives out data with a less strict label than it took it in with.
type Laundering struct {
	// Memory is empty if neither tool names one.
	Memory         Ref
	Writer, Reader *Callable
	// Trust is the lowest rank that the writer takes, if the reader's delta is above it, and otherwise 0.
	Trust flow.Trust
	// Audience is the writer's list of readers, if the reader's delta may go beyond it, and otherwise empty.
	Audience Readers
}

// MemoryName returns the memory as a message names it.
func (l Laundering) MemoryName() string {
	if l.Memory == "" {
		return "a memory"
	}
	return "the memory `" + l.Memory.Name() + "`"
}

// Launderings returns at most one for each reader of each memory. Every tool must have a valid contract.
func (p *Program) Launderings() (found []Laundering) {
	writers := map[Ref][]*Callable{}
	var allWriters []*Callable
	for _, c := range p.Callables {
		written := c.memoriesBy(MemoryWrite, "write")
		for _, memory := range written {
			writers[memory] = append(writers[memory], c)
		}
		if len(written) > 0 {
			allWriters = append(allWriters, c)
		}
	}
	for _, reader := range p.Callables {
		for _, memory := range reader.memoriesBy(MemoryRead, "read") {
			candidates := allWriters
			if memory != anyMemory {
				candidates = slices.Concat(writers[memory], writers[anyMemory])
			}
			for _, writer := range candidates {
				if l := p.lostBetween(writer, reader); l.Trust != 0 || !l.Audience.IsZero() {
					l.Memory = cmp.Or(memory, writer.memoriesBy(MemoryWrite, "write")[0])
					found = append(found, l)
					break
				}
			}
		}
	}
	return found
}

// anyMemory is what a tool reaches that has a memory capability and no `uses memory`
// line for it. The capability opens a store, and nothing says which.
const anyMemory Ref = ""

// memoriesBy returns the memories that a tool reads, or those that it writes.
func (c *Callable) memoriesBy(capability Capability, access string) (refs []Ref) {
	for _, m := range c.Memories {
		if c.Ref.Kind() == KindTool && m.Access == access {
			refs = append(refs, m.Ref)
		}
	}
	if refs == nil && slices.Contains(c.Requires, capability) {
		return []Ref{anyMemory}
	}
	return refs
}

func (p *Program) lostBetween(writer, reader *Callable) Laundering {
	l, delta := Laundering{Writer: writer, Reader: reader}, reader.Flow.Delta
	// A rule with `for` bounds neither the other arguments nor the context, which can choose what is written.
	accepted := p.TrustChain.Lowest()
	for _, rule := range writer.Flow.RequiresTrust {
		if len(rule.For) == 0 {
			accepted = min(accepted, p.rank(rule.Rank))
		}
	}
	limits := []Readers{writer.Flow.RequiresAudience}
	// A writer that can fetch may also store what it fetched, which has the label of its delta.
	if fetched := writer.Flow.Delta; writer.FetchesBy() != "" {
		accepted = max(accepted, p.rank(fetched.Trust))
		limits = append(limits, fetched.Audience)
	}
	if !accepted.Meets(p.rank(delta.Trust)) {
		l.Trust = accepted
	}
	// A read may return what any call in any run wrote. So only the readers that the writer
	// spells out are sure to be allowed, and a parameter of the reader could name anybody.
	given := flow.Everybody()
	if !delta.Audience.IsZero() && len(delta.Audience.Params) == 0 {
		given = entries(delta.Audience.Entries)
	}
	for _, limit := range limits {
		if !limit.IsZero() && !flow.Only(entries(limit.Entries)).Contains(given, nil).Holds {
			l.Audience = limit
		}
	}
	return l
}

// CheckMemories refuses to run a loaded program that launders data through a memory.
// It is no part of [Load], so that the audit bundle or the lock of such a program still opens.
func (p *Program) CheckMemories(name string) error {
	if !p.FlowChecked() {
		return nil
	}
	found := p.Launderings()
	if len(found) == 0 {
		return nil
	}
	l := found[0]
	return diag.Errorf(errcode.AirInvalid, "the delta of %s does not cover all that %s may write to %s", l.Reader.Ref.Name(), l.Writer.Ref.Name(), l.MemoryName()).
		In(name).Hintf("run `touba build`, which says what to change")
}
