package compiler

import (
	"slices"

	"touba/air"
	"touba/internal/errcode"
	"touba/internal/syntax"
	"touba/internal/value"
)

// An Approval stands for a person's decision in this run, so a handler, a model or a request must never be able to forge
// one. This file refuses the declarations that would need them to. The runner refuses every such value again.

const approvalHint = "an Approval comes only from `human.approve` or `human.review`"

// checkToolResult refuses a tool whose result can contain an Approval.
func (m *module) checkToolResult(tool *callable) {
	if m.typeIndex().Holds(tool.out.Gives, value.TypeApproval) {
		m.errorf(tool.name.Span, errcode.ApprovalSourceInvalid, "tool `%s` gives an Approval, which its handler would have to make up", tool.name.Text).
			Hintf("%s; give a type of your own, or just the fields that you need", approvalHint)
	}
}

// checkAgentApprovals refuses an agent that must pass on an Approval but cannot get one, either as an input or as the
// result of a call.
func (m *module) checkAgentApprovals(agent *callable) {
	types := m.typeIndex()
	var needs *syntax.Word
	if m.needsApproval(agent.out.Gives, map[value.Type]bool{}) {
		needs = &agent.name
	}
	gets := slices.ContainsFunc(agent.out.Takes, func(p air.Param) bool { return types.Holds(p.Type, value.TypeApproval) })
	for _, s := range agent.listed {
		used := s.callable.out
		if slices.ContainsFunc(used.Takes, func(p air.Param) bool { return m.needsApproval(p.Type, map[value.Type]bool{}) }) {
			needs = new(agent.uses[s])
		} else if types.Holds(used.Gives, value.TypeApproval) {
			gets = true
		}
	}
	if needs != nil && !gets && !agent.grantsInDoubt {
		m.errorf(needs.Span, errcode.ApprovalSourceInvalid, "`%s` needs an Approval here, and its model would have to make one up", agent.name.Text).
			Hintf("%s; pass one to the agent, or give the tool a `human.approve` clause in place of the parameter", approvalHint)
	}
}

// needsApproval reports whether every value of a type holds an Approval. A list or an optional can be empty.
func (m *module) needsApproval(t value.Type, seen map[value.Type]bool) bool {
	if t == value.TypeApproval {
		return true
	}
	if m.types[t] == nil || seen[t] {
		return false
	}
	seen[t] = true
	return slices.ContainsFunc(m.types[t].Fields, func(f *value.Field) bool { return m.needsApproval(f.Type, seen) })
}

// checkPayloadArgument refuses a trigger that would take an Approval from a request.
func (m *module) checkPayloadArgument(want value.Type, at syntax.Span) {
	if m.typeIndex().Holds(want, value.TypeApproval) {
		m.errorf(at, errcode.ApprovalSourceInvalid, "a request's payload cannot supply an Approval").
			Hintf("%s; ask for it in the strategy", approvalHint)
	}
}
