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
)

// These patterns find the imports that are written out in a source file. They are no parser: a match
// counts only if it names a file that exists, that the handler can read and that no pin covers.
var (
	pythonImport = regexp.MustCompile(`^\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([\w., ]+))`)
	// Each starts with a fixed word, which keeps the search of a large bundle fast.
	nodeImports = []*regexp.Regexp{
		regexp.MustCompile(`require\(\s*['"](\.\.?/[^'"\n]*)`),
		regexp.MustCompile(`import[\s(]*['"](\.\.?/[^'"\n]*)`),
		regexp.MustCompile(`from\s*['"](\.\.?/[^'"\n]*)`),
	}
	nodeShebang = regexp.MustCompile(`\A#![^\n]*\bnode`)
	// The finder of an editable install maps each package to an absolute path.
	quotedPath = regexp.MustCompile(`'(/[^']+)'`)
)

// importedPlaces returns what a handler's own files import by name. searched holds the folders in which Python seeks modules.
func (s *survey) importedPlaces(own, searched []string) (places []string) {
	for _, name := range own {
		if path.Ext(name) != ".py" && !isNode(name) {
			continue
		}
		source, _ := files.Read(inProject(s.layout, name), maxMetadataSize) // Its problems are drift.
		if isNode(name) {
			for _, pattern := range nodeImports {
				for _, match := range pattern.FindAllSubmatch(source, -1) {
					// JSON is data, whichever way it is read.
					if target := path.Join(path.Dir(name), string(match[1])); path.Ext(target) != ".json" {
						places = append(places, s.firstExisting(target+".js", target))
					}
				}
			}
			continue
		}
		for _, module := range pythonModules(string(source)) {
			for _, dir := range searched {
				places = append(places, s.firstExisting(path.Join(dir, module+".py"), path.Join(dir, module)))
			}
		}
	}
	return slices.DeleteFunc(places, func(place string) bool { return place == "" })
}

// pythonModules returns the top-level modules that a source imports.
func pythonModules(source string) (modules []string) {
	for line := range strings.Lines(source) {
		if !strings.Contains(line, "import") {
			continue
		}
		match := pythonImport.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		for item := range strings.SplitSeq(match[1]+match[2], ",") {
			if words := strings.Fields(strings.ReplaceAll(item, ".", " ")); len(words) > 0 {
				modules = append(modules, words[0])
			}
		}
	}
	return sortedSet(modules)
}

// firstExisting returns the first of the paths that exists, or "".
func (s *survey) firstExisting(names ...string) string {
	for _, name := range names {
		if _, err := os.Stat(inProject(s.layout, name)); err == nil {
			return name
		}
	}
	return ""
}

// nodeSearchPaths returns each node_modules that Node would search from a handler's own files, or
// from the working folder of inline code. The search does not stop at the project's root.
func (s *survey) nodeSearchPaths(h handler, own []string, cwd string) (places []string) {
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
		// A shell script may start Node on the files beside it. To any other handler they are data.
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
func (s *survey) startsNode(h handler) bool {
	if strings.HasPrefix(path.Base(h.Command), "node") || isNode(h.Entrypoint) {
		return true
	}
	script, _ := files.Read(inProject(s.layout, h.Entrypoint), maxMetadataSize) // Its problems are drift.
	return nodeShebang.Match(script)
}

// searchPaths returns the folders that a venv adds to Python's search, as `pip install -e` does with a .pth file or a finder.
func (s *survey) searchPaths(installed []string) (places []string) {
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
					for _, match := range quotedPath.FindAllStringSubmatch(line, -1) {
						places = append(places, s.firstExisting(match[1]+".py", match[1]))
					}
				case isFinder:
				case path.IsAbs(line):
					places = append(places, path.Clean(line))
				default:
					// An import or a comment, taken for a name within the root, is pinned.
					places = append(places, path.Join(root, line))
				}
			}
		}
	}
	return slices.DeleteFunc(places, func(place string) bool { return place == "" })
}
