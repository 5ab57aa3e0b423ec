package supplychain

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"touba/internal/cmdline"
	"touba/internal/files"
	"touba/internal/lazy"
)

// These patterns find the imports whose path is written out in a source file. They are not a parser, so a
// match counts only if it names a file that exists, that the handler can read and that no pin covers.
// Each starts with a fixed word, which keeps the search of a large bundle fast.
const (
	nodeGap  = `(?:\s|\(|/\*(?s:.*?)\*/|//.*\n)*`
	nodePath = "['\"`](?:file://)?((?:\\.\\.?)?/[^'\"`\\n]*|\\.\\.)['\"`]"
)

var (
	nodeImports = []*regexp.Regexp{
		regexp.MustCompile(`require` + nodeGap + nodePath),
		regexp.MustCompile(`import` + nodeGap + nodePath),
		regexp.MustCompile(`from` + nodeGap + nodePath),
	}
	// This matches require(path.join(__dirname, "..", "lib")) and require(__dirname + "/../lib").
	nodeDirnameImport = lazy.Regexp(`require\s*\((?:[\w.]+\()?\s*__dirname((?:\s*[,+]\s*['"][^'"\n]*['"])+)\s*\)`)
	quotedText        = lazy.Regexp(`['"]([^'"]*)['"]`)

	pythonImport = lazy.Regexp(`(?:^|[;:])\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([\w., ]+))|(?:import_module|__import__)\(\s*['"](\w+)`)
	pythonSearch = lazy.Regexp(`sys\.path\.(?:insert\(\s*\d+\s*,|append\()\s*['"]([^'"\n]*)['"]\s*\)`)
	pythonFile   = lazy.Regexp(`(?:run_path\(|exec\(\s*open\(|spec_from_file_location\([^,\n]*,)\s*['"]([^'"\n]+)['"]`)

	nodeShebang  = lazy.Regexp(`\A#![^\n]*\bnode`)
	shellShebang = lazy.Regexp(`\A#![^\n]*\b(ba|da)?sh\b`)
	// The finder of an editable install maps each package to an absolute path.
	quotedPath = lazy.Regexp(`'(/[^']+)'`)
)

// importedPlaces returns what a handler's own files, and any code on its command line, import by a path or a
// name that is written out. searched holds the unpinned folders in which Python looks for modules.
func (s *inventory) importedPlaces(h handler, own, searched []string, cwd string) (places []string) {
	line, _ := cmdline.Read(h.Command, h.Args)
	startsNode := s.startsNode(h)
	startsShell := line.Shell || path.Ext(h.Entrypoint) == ".sh" || shellShebang().MatchString(s.readSource(h.Entrypoint))
	switch {
	case line.Inline && line.Shell:
		places = s.shellImports(line.Source, cwd, cwd)
	case line.Inline && startsNode:
		places = s.nodeImports(line.Source, cwd)
	}
	var modules []string
	for _, name := range own {
		switch isEntrypoint := name == h.Entrypoint; {
		case isNode(name) || isEntrypoint && startsNode:
			places = append(places, s.nodeImports(s.readSource(name), path.Dir(name))...)
		case path.Ext(name) == ".py" || isEntrypoint && line.Python:
			source := s.readSource(name)
			modules = append(modules, pythonModules(source)...)
			for _, match := range pythonSearch().FindAllStringSubmatch(source, -1) {
				searched = append(searched, joinPath(cwd, match[1]))
			}
			for _, match := range pythonFile().FindAllStringSubmatch(source, -1) {
				places = append(places, s.firstExisting(joinPath(cwd, match[1])))
			}
		case startsShell && (isEntrypoint || path.Ext(name) == ".sh"):
			places = append(places, s.shellImports(s.readSource(name), path.Dir(name), cwd)...)
		}
	}
	for _, module := range sortedSet(modules) {
		for _, dir := range searched {
			places = append(places, s.firstExisting(path.Join(dir, module+".py"), path.Join(dir, module)))
		}
	}
	return slices.DeleteFunc(places, func(place string) bool { return place == "" })
}

// readSource returns the text of one of a handler's files. A file that cannot be read is reported as drift elsewhere.
func (s *inventory) readSource(name string) string {
	source, _ := files.Read(inProject(s.layout, name), maxMetadataSize)
	return string(source)
}

// joinPath returns a path as it is if it is absolute, and otherwise joined to dir.
func joinPath(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// nodeImports returns the files and folders that a JavaScript source in dir imports by path.
func (s *inventory) nodeImports(source, dir string) (places []string) {
	var targets []string
	for _, pattern := range nodeImports {
		for _, match := range pattern.FindAllStringSubmatch(source, -1) {
			targets = append(targets, joinPath(dir, match[1]))
		}
	}
	for _, match := range nodeDirnameImport().FindAllStringSubmatch(source, -1) {
		target := dir
		for _, part := range quotedText().FindAllStringSubmatch(match[1], -1) {
			target = path.Join(target, part[1])
		}
		targets = append(targets, target)
	}
	for _, target := range targets {
		// JSON is data, however it is read.
		if path.Ext(target) == ".json" {
			continue
		}
		place := s.firstExisting(target+".js", target)
		// Text such as `from "/tmp"` is common in strings, so an absolute folder counts only if Node could load it.
		if info, err := os.Stat(place); path.IsAbs(place) && err == nil && !isNode(place) &&
			(!info.IsDir() || s.firstExisting(place+"/index.js", place+"/package.json") == "") {
			continue
		}
		places = append(places, place)
	}
	return places
}

// pythonModules returns the top-level modules that a source imports.
func pythonModules(source string) (modules []string) {
	for line := range strings.Lines(source) {
		if !strings.Contains(line, "import") {
			continue
		}
		for _, match := range pythonImport().FindAllStringSubmatch(line, -1) {
			for item := range strings.SplitSeq(match[1]+match[2]+match[3], ",") {
				if words := strings.Fields(strings.ReplaceAll(item, ".", " ")); len(words) > 0 {
					modules = append(modules, words[0])
				}
			}
		}
	}
	return sortedSet(modules)
}

// firstExisting returns the first of the paths that exists, or "".
func (s *inventory) firstExisting(names ...string) string {
	for _, name := range names {
		if _, err := os.Stat(inProject(s.layout, name)); err == nil {
			return name
		}
	}
	return ""
}

// nodeSearchPaths returns each node_modules that Node would search from a handler's own files, or
// from the working folder of inline code. The search does not stop at the project's root.
func (s *inventory) nodeSearchPaths(h handler, own []string, cwd string) (places []string) {
	var starts []string
	for _, name := range own {
		if isNode(name) {
			starts = append(starts, path.Dir(name))
		}
	}
	line, _ := cmdline.Read(h.Command, h.Args)
	switch {
	case s.startsNode(h) && line.Inline:
		starts = append(starts, cwd)
	case s.startsNode(h):
		starts = append(starts, path.Dir(h.Entrypoint))
	case path.Ext(h.Entrypoint) != ".sh":
		// A shell script may start Node on the JavaScript files beside it. For any other handler, such files are data.
		return nil
	}
	seen := map[string]bool{}
	for _, start := range starts {
		for dir := inProject(s.layout, start); !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			if found := s.firstExisting(filepath.Join(dir, "node_modules")); found != "" {
				places = append(places, found)
			}
		}
	}
	return places
}

// startsNode reports whether a handler's command, its script's name or that script's "#!" line says that it runs in Node.
func (s *inventory) startsNode(h handler) bool {
	if strings.HasPrefix(path.Base(h.Command), "node") || isNode(h.Entrypoint) {
		return true
	}
	return nodeShebang().MatchString(s.readSource(h.Entrypoint))
}

// searchPaths returns the folders that a venv adds to Python's search, as `pip install -e` does with a .pth file or a finder.
func (s *inventory) searchPaths(installed []string) (places []string) {
	for _, root := range installed {
		if path.Base(root) != "site-packages" {
			continue
		}
		entries, _ := os.ReadDir(inProject(s.layout, root))
		for _, entry := range entries {
			isFinder, _ := path.Match("__editable__*_finder.py", entry.Name())
			if !isFinder && path.Ext(entry.Name()) != ".pth" {
				continue
			}
			data, _ := files.Read(inProject(s.layout, path.Join(root, entry.Name())), maxMetadataSize)
			for line := range strings.Lines(string(data)) {
				line = strings.TrimSpace(line)
				switch {
				case isFinder && strings.HasPrefix(line, "MAPPING"):
					for _, match := range quotedPath().FindAllStringSubmatch(line, -1) {
						places = append(places, s.firstExisting(match[1]+".py", match[1]))
					}
				case isFinder:
				case path.IsAbs(line):
					places = append(places, path.Clean(line))
				default:
					// An import statement or a comment ends up here too. That is harmless, since it names a path within the
					// pinned folder.
					places = append(places, path.Join(root, line))
				}
			}
		}
	}
	return slices.DeleteFunc(places, func(place string) bool { return place == "" })
}
