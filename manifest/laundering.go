package manifest

import (
	"fmt"
	"strconv"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// checkSharedFiles refuses each of the readers that could return, without its label, data that some tool of the program wrote to a file.
//
// A file keeps no label. The compiler compares the tools that name the same memory, but only the
// manifest shows which tools reach the same files. [air.Program.LaunderingByFiles] has the rule.
func (m *Manifest) checkSharedFiles(program *air.Program, readers []*air.Callable) (problems diag.List) {
	var written []toolPath
	for _, tool := range program.Callables {
		if b := m.Bindings[tool.Ref]; b != nil && tool.Flow != nil && allowsWrite(b.Effective(tool.Requires)) {
			written = append(written, m.toolPaths(tool, b.Sandbox.WritePaths)...)
		}
	}
	if len(written) == 0 {
		return nil
	}
	for _, tool := range readers {
		b := m.Bindings[tool.Ref]
		if b == nil || tool.Flow == nil || !allowsRead(b.Effective(tool.Requires)) {
			continue
		}
		if problem := m.firstLaundering(program, m.toolPaths(tool, b.Sandbox.ReadPaths), written); problem != nil {
			problems = append(problems, problem)
		}
	}
	return problems
}

// A toolPath is one entry of a tool's "read_paths" or "write_paths".
type toolPath struct {
	tool     *air.Callable
	index    string
	resolved string
}

// toolPaths follows symbolic links as the sandbox does, so that a second name for a folder does not hide an overlap.
func (m *Manifest) toolPaths(tool *air.Callable, list []string) (paths []toolPath) {
	for i, path := range m.paths(m.Bindings[tool.Ref], list) {
		// A path that does not exist yet resolves to where it would be created.
		resolved, _, _ := files.Resolve(path)
		paths = append(paths, toolPath{tool, strconv.Itoa(i), resolved})
	}
	return paths
}

func (m *Manifest) firstLaundering(program *air.Program, read, written []toolPath) *diag.Diagnostic {
	for _, r := range read {
		for _, w := range written {
			shared := r.resolved
			if files.Within(w.resolved, r.resolved) {
				shared = w.resolved
			} else if !files.Within(r.resolved, w.resolved) {
				continue
			}
			l, found := program.LaunderingByFiles(w.tool, r.tool)
			if !found {
				continue
			}
			reader, writer, name := r.tool.Ref.Name(), w.tool.Ref.Name(), m.layout.Name(shared)
			hint := fmt.Sprintf(`change the "read_paths" of %s so that they leave out %q`, reader, name)
			if delta := l.MissingDelta(); delta != "" {
				hint = fmt.Sprintf("give %s %s, or %s", reader, delta, hint)
			} else {
				hint += ", or name the same readers in quotes in both tools' contracts"
			}
			return m.errorf(errcode.FlowContractIncomplete, r.tool.Ref, []string{"sandbox", "read_paths", r.index},
				"%s can read %q, where %s may write %s, and the `delta` of %[1]s does not say so", reader, name, writer, l.Data()).
				Notef(m.PlaceOf(w.tool.Ref, "sandbox", "write_paths", w.index), "%s may write there, and a file keeps no label", writer).
				Hintf("%s", hint)
		}
	}
	return nil
}
