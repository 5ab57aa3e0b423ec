package compiler

import (
	"slices"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// checkMemories reports each memory whose reader would drop a label that its writer took in.
func (c *compilation) checkMemories(p *air.Program) {
	for _, l := range p.Launderings() {
		reader, writer := c.callableOf(l.Reader.Ref), c.callableOf(l.Writer.Ref)
		d := reader.module.errorf(reader.flow.Span, errcode.MemoryLaundering, "%s may hold %s, and the `delta` of `%s` does not say so",
			l.MemoryName(), l.Data(), reader.name.Text)
		if delta := l.MissingDelta(); delta != "" {
			d.Hintf("give `%s` %s, or have `%s` require more", reader.name.Text, delta, writer.name.Text)
		} else {
			d.Hintf("a read can return what any call wrote: name the same readers in quotes in both tools, with a memory for each audience")
		}
		writer.module.note(d, writer.flow.Span, "`%s` accepts or fetches such data, and writes to %s", writer.name.Text, l.MemoryName())
		noteUnnamedMemory(d, l.Reader, "read")
		noteUnnamedMemory(d, l.Writer, "write")
	}
}

func noteUnnamedMemory(d *Diagnostic, tool *air.Callable, access string) {
	if !slices.ContainsFunc(tool.Memories, func(m air.MemoryAccess) bool { return m.Access == access }) {
		d.Notef(diag.Place{}, "`%s` requires `memory_%s` and has no line `uses memory … %[2]s`, so it could %[2]s any memory", tool.Ref.Name(), access)
	}
}
