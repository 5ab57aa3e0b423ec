package compiler

import (
	"slices"
	"strings"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// checkMemories reports each memory whose reader would drop a label that its writer took in.
func (c *compilation) checkMemories(p *air.Program) {
	for _, l := range p.Launderings() {
		reader, writer := c.callableOf(l.Reader.Ref), c.callableOf(l.Writer.Ref)
		required := l.Audience
		var lost, fixes []string
		if l.Trust != 0 {
			rank := p.TrustChain.Name(l.Trust)
			lost, fixes = append(lost, "is "+rank), append(fixes, "`delta trust "+rank+"`")
		}
		if len(required.Entries) > 0 {
			readers := `"` + strings.Join(required.Entries, `", "`) + `"`
			lost, fixes = append(lost, "only "+readers+" may read"), append(fixes, "`delta audience "+readers+"`")
		}
		byParameter := len(required.Entries) == 0 && len(required.Params) > 0
		if byParameter {
			lost = append(lost, "only the readers in `"+strings.Join(required.Params, "`, `")+"` of some call may read")
		}
		d := reader.module.errorf(reader.flow.Span, errcode.MemoryLaundering, "%s may hold data that %s, and the `delta` of `%s` does not say so",
			l.MemoryName(), strings.Join(lost, " and that "), reader.name.Text).
			Hintf("give `%s` %s, or have `%s` require more", reader.name.Text, strings.Join(fixes, " and "), writer.name.Text)
		if byParameter {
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
