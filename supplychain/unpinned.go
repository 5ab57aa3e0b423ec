package supplychain

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"touba/internal/cmdline"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/manifest"
)

// unpinnedCode is a file or folder from which a handler loads code, and which no pin covers. The handler can see it because
// a read path shows it or because it has no sandbox. Whoever can write there changes what a locked project runs.
type unpinnedCode struct {
	handler handler
	place   string
}

// findUnpinnedCode collects, for each handler, the places from which it is known to load code: those that follow from its
// command line, its interpreter's search paths and the imports in its files. It returns the places that the handler can read
// and that no pin covers. It cannot find a path that the code computes as it runs.
func (s *inventory) findUnpinnedCode(handlers []handler, installed pins) (found []unpinnedCode) {
	for _, h := range handlers {
		b := s.m.Processes[h.Tool]
		// An MCP tool is checked through its server. A sandbox with no read path shows only pinned files.
		if b == nil || h.Native || b.Handler.Tool != "" || b.Sandbox.Confined() && len(b.Sandbox.ReadPaths) == 0 {
			continue
		}
		code, _ := s.m.Code(h.Tool) // The comparison of files reports any error.
		for _, place := range s.codePlaces(h, code, installed) {
			switch {
			case isInstallerRecord(place) || isInstallerRecord(place+"/"):
				// The caches within the installed folders are not pinned.
				if !b.Sandbox.Confined() || s.readable(h, place) {
					found = append(found, unpinnedCode{h, place})
				}
			case inAny(code.Installed, place):
			case inAny(h.Code, place):
				// A node_modules within a handler's own code is not pinned with that code. The sandbox hides it, but an
				// unconfined handler sees it.
				if path.Base(place) == "node_modules" && !b.Sandbox.Confined() {
					found = append(found, unpinnedCode{h, place})
				}
			case !b.Sandbox.Confined() || s.readable(h, place):
				found = append(found, unpinnedCode{h, place})
			}
		}
	}
	return found
}

// codePlaces returns every place from which a handler is known to load code.
func (s *inventory) codePlaces(h handler, code manifest.Code, installed pins) []string {
	cwd := path.Join(path.Dir(s.layout.Name(s.layout.Manifest)), h.Cwd)
	if filepath.IsAbs(h.Cwd) {
		cwd = s.layout.Name(h.Cwd)
	}
	own, _ := s.list(h.Code, false) // The comparison of files reports any error.
	searched := append(h.loadsFrom(cwd), s.searchPaths(code.Installed)...)
	unpinned := slices.DeleteFunc(sortedSet(searched), func(dir string) bool { return inAny(h.Code, dir) || inAny(code.Installed, dir) })
	places := slices.Concat(searched, s.importedPlaces(h, own, unpinned, cwd), s.nodeSearchPaths(h, own, cwd), installed.linkTargets(code.Installed))
	for i, place := range places {
		places[i] = s.layout.Name(inProject(s.layout, place))
	}
	return sortedSet(places)
}

// readable reports whether one of a handler's read paths shows a place.
func (s *inventory) readable(h handler, place string) bool {
	readPaths := s.m.GrantedPaths(h.Tool)[:len(s.m.Processes[h.Tool].Sandbox.ReadPaths)]
	return slices.ContainsFunc(readPaths, func(dir string) bool {
		real, _, _ := files.Resolve(dir)
		return files.Within(inProject(s.layout, place), real)
	})
}

// loadsFrom returns the files and folders that a handler's command line makes its interpreter load or search. cwd is within the project.
func (h handler) loadsFrom(cwd string) (places []string) {
	// Python prefers the modules and the bytecode beside a script to any that are installed.
	for _, root := range h.Code {
		if root == h.Entrypoint && path.Ext(root) != ".sh" || path.Ext(root) == ".py" {
			places = append(places, path.Dir(root))
		}
	}
	add := func(name string) { places = append(places, joinPath(cwd, name)) }
	line, _ := cmdline.Read(h.Command, h.Args)
	for _, name := range line.Loaded {
		add(name)
	}
	switch module := strings.ReplaceAll(line.Module, ".", "/"); {
	case line.Script != "":
		add(line.Script)
	case module != "":
		// The working folder is searched first.
		add(".")
		if !slices.Contains(h.Code, path.Join(cwd, module+".py")) {
			add(module)
		}
	case line.Inline && line.Python:
		add(".")
	}
	return places
}

// linkTargets returns the targets of the pinned links in the installed folders. An npm workspace has such links.
func (p pins) linkTargets(roots []string) (targets []string) {
	for name, pinned := range p {
		if target, isLink := pinned.link(); isLink && inAny(roots, name) {
			if !path.IsAbs(target) {
				target = path.Join(path.Dir(name), target)
			}
			// A venv's lib64 is a link to its lib, below which Python loads only from site-packages.
			if name != path.Join(path.Dir(target), "lib64") || !slices.Contains(roots, path.Join(path.Dir(name), venvConfig)) {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

// unpinnedCodeError returns the error for unpinned code, with a hint that fits its place.
func (s *inventory) unpinnedCodeError(e unpinnedCode) *diag.Diagnostic {
	problem := diag.Errorf(errcode.HandlerCodeUnpinned, "%s loads code from %q, which it can read and the lock does not pin", e.handler.Tool.Name(), e.place).
		At(s.m.PlaceOf(e.handler.Tool, "sandbox", "read_paths"))
	const relock = "; then run `touba lock create`"
	switch {
	case path.IsAbs(e.place):
		return problem.Hintf("only the project's own files can be pinned: move or install that code there, or give the handler a sandbox whose read paths leave it out" + relock)
	case isInstallerRecord(e.place) || isInstallerRecord(e.place+"/"):
		return problem.Hintf("a cache is never pinned: move that code into the script's folder" + relock)
	case e.place == ".":
		return problem.Hintf(`move its script and what that imports into a folder of their own, such as handlers/, and name the script in "args"; or pin the whole project with "code_paths": ["."]` + relock)
	}
	return problem.Hintf(`add it to the sandbox's "code_paths", which pins it; or move the code out of the read paths and into the script's folder` + relock)
}
