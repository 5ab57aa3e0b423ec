package runner

import (
	"bytes"
	"path/filepath"
	"regexp"

	"touba/air"
	"touba/internal/files"
)

// approvalClause matches a tool's declaration as far as its `human.approve`. The lines
// between are those that do not start a declaration: indented, blank or a comment.
var approvalClause = regexp.MustCompile(`(?m)^\x{FEFF}?tool[ \t]+(\w+).*\n(?:[ \t\r#].*\n|\n)*? {4}human\.approve\b`)

// restoreApprovals makes a tool wait whose source has a `human.approve` clause that its AIR lacks.
// The first release left a clause with no arguments out of the AIR, and a locked run builds nothing.
// A source can only add a wait. This comes after the check of the lock, which pins the AIR as it was written.
func (a *admission) restoreApprovals(*Options) error {
	for _, module := range a.program.Modules {
		// A project may be shipped without its sources.
		source, _ := files.Read(filepath.Join(a.layout.Dir, module.File), air.MaxSize)
		if !bytes.Contains(source, []byte("\n    human.approve")) {
			continue
		}
		for _, match := range approvalClause.FindAllSubmatch(source, -1) {
			tool := a.program.Callable(air.NewRef(air.KindTool, module.Name, string(match[1])))
			if tool != nil && tool.Approval == nil {
				tool.Approval = new(air.Approval)
			}
		}
	}
	return nil
}
