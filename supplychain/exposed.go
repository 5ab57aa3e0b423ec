package supplychain

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"touba/internal/cmdline"
	"touba/internal/diag"
	"touba/internal/files"
)

// An exposure is a place from which a handler's interpreter loads code, which
// no pin covers, and which the handler sees all the same, as data.
type exposure struct {
	handler handler
	place   string
}

// exposures finds those that follow from how a handler is started. What its code goes on to load is beyond any lock.
func (s *survey) exposures(handlers []handler, runtime *runtimePins) (found []exposure) {
	for _, h := range handlers {
		b := s.m.Processes[h.Tool]
		// An MCP tool starts as its server does.
		if b == nil || h.Native || b.Handler.Tool != "" {
			continue
		}
		code, _ := s.m.Code(h.Tool) // Its problems are drift.
		pinned, readable := slices.Concat(h.Code, code.Installed), s.m.Reach(h.Tool)[:len(b.Sandbox.ReadPaths)]
		places := h.loadsFrom(path.Join(path.Dir(s.layout.Name(s.layout.Manifest)), h.Cwd))
		if filepath.IsAbs(h.Cwd) {
			places = h.loadsFrom(s.layout.Name(h.Cwd))
		}
		places = append(places, s.searchPaths(code.Installed)...)
		for i, place := range places {
			places[i] = s.layout.Name(place)
		}
		for _, place := range sortedSet(append(places, runtime.linkTargets(code.Installed)...)) {
			shows := func(dir string) bool {
				real, _, _ := files.Resolve(dir)
				return files.Within(inProject(s.layout, place), real)
			}
			if !inAny(pinned, place) && (!b.Sandbox.Confined() || slices.ContainsFunc(readable, shows)) {
				found = append(found, exposure{h, place})
			}
		}
	}
	return found
}

// loadsFrom returns the files and folders that a handler's command line makes its interpreter load or search. cwd is within the project.
func (h handler) loadsFrom(cwd string) (places []string) {
	// The modules and the bytecode beside a script come before any that are pinned.
	for _, root := range h.Code {
		if root == h.Entrypoint && path.Ext(root) != ".sh" || path.Ext(root) == ".py" {
			places = append(places, path.Dir(root))
		}
	}
	add := func(name string) {
		if !path.IsAbs(name) {
			name = path.Join(cwd, name)
		}
		places = append(places, path.Clean(name))
	}
	line, _ := cmdline.Read(h.Command, h.Args)
	for _, name := range line.Loaded {
		add(name)
	}
	switch module := strings.ReplaceAll(line.Module, ".", "/"); {
	case line.Script != "":
		add(line.Script)
	case module != "":
		// The working folder is searched first.
		if add("."); !slices.Contains(h.Code, path.Join(cwd, module+".py")) {
			add(module)
		}
	case line.Inline && line.Python:
		add(".")
	}
	return places
}

// searchPaths returns the folders that the .pth files of a venv add to Python's search, as `pip install -e` does.
func (s *survey) searchPaths(installed []string) (places []string) {
	for _, root := range installed {
		if path.Base(root) != "site-packages" {
			continue
		}
		entries, _ := os.ReadDir(inProject(s.layout, root))
		for _, entry := range entries {
			if path.Ext(entry.Name()) != ".pth" {
				continue
			}
			data, _ := files.Read(inProject(s.layout, path.Join(root, entry.Name())), maxMetadataSize)
			for line := range strings.Lines(string(data)) {
				// An import or a comment, taken for a name within the root, is pinned.
				if line = strings.TrimSpace(line); !path.IsAbs(line) {
					line = path.Join(root, line)
				}
				places = append(places, path.Clean(line))
			}
		}
	}
	return places
}

// linkTargets returns where the pinned links in some installed folders lead, as those of an npm workspace do.
func (r *runtimePins) linkTargets(roots []string) (targets []string) {
	if r == nil {
		return nil
	}
	for name, p := range r.Installed {
		if target, isLink := p.link(); isLink && inAny(roots, name) {
			if !path.IsAbs(target) {
				target = path.Join(path.Dir(name), target)
			}
			targets = append(targets, target)
		}
	}
	return targets
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func (s *survey) exposureWarnings(exposures []exposure) (warnings diag.List) {
	for _, e := range exposures {
		warnings = append(warnings, diag.Warningf(codeCodeUnpinned, "%s loads code from %q, which it can read and the lock does not pin", e.handler.Tool.Name(), e.place).
			At(s.m.PlaceOf(e.handler.Tool, "sandbox", "read_paths")).
			Hintf(`start it from a script in a folder of its own, list other code in "code_paths", and keep its read paths to data`))
	}
	return warnings
}
