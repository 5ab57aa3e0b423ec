package supplychain

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/files"
)

var (
	interpreterName = regexp.MustCompile(`^(python|pypy|node|ruby|perl|(ba|da)?sh$)`)
	scriptName      = regexp.MustCompile(`\.(py|[cm]?js|ts|sh|rb|pl)$`)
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
	if !interpreterName.MatchString(path.Base(h.Command)) {
		return places
	}
	add := func(name string) {
		if !path.IsAbs(name) {
			name = path.Join(cwd, name)
		}
		places = append(places, path.Clean(name))
	}
	addValue := func(option, value string) {
		// Node takes any other name for a package's.
		isPath := path.IsAbs(value) || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../")
		if scriptName.MatchString(value) || isPath && slices.Contains(loadingOptions, option) {
			add(value)
		}
	}
	python, args := strings.HasPrefix(path.Base(h.Command), "py"), h.Args
	if python {
		args = splitPythonOptions(args)
	}
	for i, arg := range args {
		option, value, _ := strings.Cut(arg, "=")
		switch {
		case arg == "-m" && i+1 < len(args):
			module := strings.ReplaceAll(args[i+1], ".", "/")
			// The working folder is searched first.
			if add("."); !slices.Contains(h.Code, path.Join(cwd, module+".py")) {
				add(module)
			}
			return places
		case slices.Contains([]string{"-c", "-e", "-p", "--eval", "--print"}, arg):
			if python {
				add(".")
			}
			return places
		case strings.HasPrefix(arg, "-"):
			addValue(option, value)
		case i > 0 && (slices.Contains(loadingOptions, args[i-1]) || args[i-1] == "-W" || args[i-1] == "-X"):
			// It is that option's value, and not the script.
			addValue(args[i-1], arg)
		default:
			add(arg)
			return places
		}
	}
	return places
}

// loadingOptions make Node load their value before the script.
var loadingOptions = []string{"-r", "--require", "--import", "--loader", "--experimental-loader"}

// splitPythonOptions spells "-um NAME" and "-mNAME" as "-m NAME", and likewise for "-c".
func splitPythonOptions(args []string) (split []string) {
	for _, arg := range args {
		letters, isOption := strings.CutPrefix(arg, "-")
		switch letters = strings.TrimLeft(letters, "bBdEiIOPqRsSuvx"); {
		case !isOption || letters == "" || letters[0] != 'm' && letters[0] != 'c':
			split = append(split, arg)
		case len(letters) == 1:
			split = append(split, "-"+letters)
		default:
			split = append(split, "-"+letters[:1], letters[1:])
		}
	}
	return split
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
