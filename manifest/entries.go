package manifest

import "touba/air"

// BehindApproval returns the callables that the program reaches only after an approval, whether a statement, a tool or a
// binding asks for it. Starting a run at one would skip the approval, so only "entries" can allow that.
func (m *Manifest) BehindApproval(program *air.Program) map[air.Ref]bool {
	return program.BehindApproval(func(tool *air.Callable) bool {
		b := m.Bindings[tool.Ref]
		return tool.NeedsApproval() || b != nil && b.Approval != nil || tool.Flow != nil && len(tool.Flow.RequiresAttention) > 0
	})
}
