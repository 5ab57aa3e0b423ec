package authority

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"touba/air"
	"touba/internal/jsonenc"
	"touba/internal/opcode"
)

// requiredApproval is the approval of a tool that has only `requires human_approval`.
const requiredApproval = "in the source: requires human_approval"

// OmitRequiredApprovals removes from r each approval by `requires human_approval` that an older record lacks. Version 1 of
// the lock did not record these. Such calls still wait for an approval.
func (r Record) OmitRequiredApprovals(older Record) {
	for subject, facts := range r {
		if facts.Has("approval", requiredApproval) && older[subject]["approval"] == nil {
			delete(facts, "approval")
		}
	}
}

// approvals records the approval statements in a body. Whether an approval guards a call depends on the whole body, on its
// callees and on its callers. So every body from which an approval can be reached also gets a digest of all the code that it
// reaches, and any change to that code counts as a widening.
func (b *builder) approvals(f Facts, c *air.Callable) {
	var held []string
	air.EachStatement(c.Body, func(s *air.Stmt) {
		if s.Kind == opcode.StmtApprove {
			held = append(held, describeApproval(s.Approval))
		}
	})
	f.set("approval", held)

	reached, guarded := map[air.Ref]*air.Callable{}, false
	for todo := []air.Ref{c.Ref}; len(todo) > 0; todo = todo[1:] {
		callee := b.program.Callable(todo[0])
		if callee == nil || reached[callee.Ref] != nil {
			continue
		}
		reached[callee.Ref] = callee
		todo = append(todo, callee.Uses...)
		for _, rescue := range callee.Rescues {
			todo = append(todo, rescue.Fallback)
		}
		air.EachStatement(callee.Body, func(s *air.Stmt) {
			guarded = guarded || s.Kind == opcode.StmtApprove
			todo = append(todo, s.Target)
		})
	}
	if !guarded || len(c.Body) == 0 {
		return
	}
	hash := sha256.New()
	for _, ref := range slices.Sorted(maps.Keys(reached)) {
		if callee := reached[ref]; len(callee.Body) > 0 {
			if b.bodies[ref] == "" {
				b.bodies[ref] = jsonenc.Text(withoutPositions(air.Callable{Ref: ref, Takes: callee.Takes, Body: callee.Body, Rescues: callee.Rescues}))
			}
			fmt.Fprintln(hash, b.bodies[ref])
		}
	}
	f["approval_logic"] = fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// excludedRoles returns the roles that some approval names in `exclude_signers`. Removing a member from such a role widens,
// because that person may then approve.
func (b *builder) excludedRoles() map[string]bool {
	roles := map[string]bool{}
	note := func(a *air.Approval) {
		if a != nil {
			roles[a.ExcludeSigners] = true
		}
	}
	for _, c := range b.program.Callables {
		note(c.Approval)
		air.EachStatement(c.Body, func(s *air.Stmt) { note(s.Approval) })
	}
	for _, binding := range b.m.Bindings {
		if binding.Approval != nil {
			roles[binding.Approval.ExcludeSigners] = true
		}
	}
	return roles
}

// withoutPositions returns a part of the AIR as decoded JSON, without its source positions, so that adding a comment changes
// no fact.
func withoutPositions(part any) map[string]any {
	var strip func(any)
	strip = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			if position, _ := value["at"].([]any); len(position) == len(air.Pos{}) {
				delete(value, "at")
			}
			for _, child := range value {
				strip(child)
			}
		case []any:
			for _, child := range value {
				strip(child)
			}
		}
	}
	decoded := convert[map[string]any](part)
	strip(decoded)
	return decoded
}

func describeApproval(a *air.Approval) string {
	keys := withoutPositions(a)
	if a.TimeoutMS != nil {
		keys["timeout_ms"] = describeExpr(a.TimeoutMS)
	}
	return describeKeys(keys)
}

func describeKeys(keys map[string]any) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		parts = append(parts, key+" "+jsonenc.Text(keys[key]))
	}
	if len(parts) == 0 {
		return "no role"
	}
	return strings.Join(parts, ", ")
}

func describeExpr(e *air.Expr) any {
	switch e.Op {
	case opcode.Literal:
		return e.Value
	case opcode.Payload:
		return map[string]any{"payload": e.Name}
	}
	return withoutPositions(e)
}

func formatEachJSON(values []any) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = jsonenc.Text(value)
	}
	return texts
}
