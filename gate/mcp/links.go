package mcp

import (
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/lazy"
	"touba/sandbox"
)

// A policy may give a file its own contract, so it must know which files a request
// names. But MCP does not say which strings a server takes for paths, or from which
// folder it starts a relative one. So every string in a request is followed in each
// way that a server could follow it: as a path and as a URI, from each possible start
// folder, with ".." applied before and after links. The policy is told every file that
// the string may name, and applies the strictest contract. The string itself is sent
// unchanged, since it may as well be a message or the name of a branch.

// maxNamedFolders bounds the folders that one request may name. Every text is followed from each of them.
const maxNamedFolders = 32

var (
	uriScheme = lazy.Regexp(`^(?:[A-Za-z][A-Za-z0-9+.-]*://|(?i:file):)`)
	// These paths lead to other files for the server than for the gateway, which therefore cannot follow them.
	processPaths = []string{"/proc", "/dev/fd", "/.home"}
)

// A pathFinder follows the texts of one request. All its folders are real paths.
type pathFinder struct {
	granted []string
	// workDir is the server's working folder.
	workDir string
	// starts holds the folders from which a relative path may start, and likely
	// those of them in which a server may also create a file by its name alone.
	starts, likely []string
}

// CheckPathsUnchanged refuses a request in which a string now leads through a link
// to another file than in decided, which is the earlier result of [Request.FindPaths].
func (r *Request) CheckPathsUnchanged(decided map[string]flow.Path) error {
	now, err := r.FindPaths()
	for text, path := range now {
		if path.Indirect && slices.ContainsFunc(path.Targets, func(t flow.Target) bool {
			return !slices.ContainsFunc(decided[text].Targets, func(old flow.Target) bool { return old.Names[0] == t.Names[0] })
		}) {
			return diag.Errorf(errcode.McpPathChanged, "a symbolic link on the path in the argument %q changed after the call was decided, so no answer is shown", path.Argument).
				Hintf("check whether the call took effect before you make it again")
		}
	}
	return err
}

// FindPaths returns, for each string in the arguments that may be a path, the files that it may name.
func (r *Request) FindPaths() (map[string]flow.Path, error) {
	reach := r.manifest.GrantedPaths(r.ref)
	if len(reach) == 0 {
		return nil, nil
	}
	// holders maps each text to a top-level argument that holds it.
	holders := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.arguments)) {
		holders[name] = name
		visitStrings(r.arguments[name], func(text string) { holders[text] = name })
	}
	real := func(paths ...string) (all []string) {
		for _, path := range paths {
			target, _ := follow(path)
			all = append(all, target)
		}
		return all
	}
	roots := real(r.manifest.Servers[r.server].Roots...)
	p := &pathFinder{granted: real(reach...), workDir: real(r.manifest.WorkDir(r.ref))[0]}
	p.likely = slices.Concat(roots, []string{p.workDir})
	p.starts = sortedSet(slices.Concat(p.likely, p.granted))

	// One argument may name a folder, such as a repository, and another a file in it.
	var named []string
	for _, value := range r.arguments {
		if text, ok := value.(string); ok {
			p.visitTargets(text, func(target, _ string, _ bool) {
				if files.IsDir(target) {
					named = append(named, target)
				}
			})
		}
	}
	named = sortedSet(named)
	if len(named) > maxNamedFolders+len(p.starts) {
		return nil, diag.Errorf(errcode.ToolHandlerPayloadTooLarge, "the arguments name more than %d folders", maxNamedFolders).Hintf("make several calls")
	}
	p.starts = sortedSet(slices.Concat(p.starts, named))

	paths := map[string]flow.Path{}
	for text, argument := range holders {
		if path := p.describe(text); path.Targets != nil || path.Unknown {
			path.Argument = argument
			paths[text] = path
		}
	}
	return paths, nil
}

// visitStrings visits the strings and the keys at every depth.
func visitStrings(value any, visit func(string)) {
	switch value := value.(type) {
	case string:
		visit(value)
	case []any:
		for _, item := range value {
			visitStrings(item, visit)
		}
	case map[string]any:
		for key, item := range value {
			visit(key)
			visitStrings(item, visit)
		}
	}
}

// describe returns what the policy needs to know of a text.
func (p *pathFinder) describe(text string) (path flow.Path) {
	scheme := uriScheme().FindString(text)
	// A server's home folder is not the gateway's, and it may hold links of the server's own.
	user, _, hasSlash := strings.Cut(text, "/")
	path.Unknown = text == "~" || strings.HasPrefix(user, "~") && hasSlash && !strings.ContainsAny(user, " \n")
	hasDotDot := strings.Contains("/"+text+"/", "/../")
	path.Indirect = path.Unknown && hasDotDot
	p.visitTargets(text, func(target, start string, linked bool) {
		if target == "" {
			path.Unknown, path.Indirect = true, true
			return
		}
		path.Indirect = path.Indirect || linked || hasDotDot || scheme != "" && hasNeedlessEscape(text)
		names := p.targetNames(target, start, scheme)
		path.Targets = append(path.Targets, names)
		// A plain path from the working folder into a grant is no accident, so the policy need not also treat it as an ordinary word.
		path.Certain = path.Certain || start == p.workDir && !p.isGranted(start) && slices.Contains(names.Names, text)
	})
	return path
}

// hasNeedlessEscape reports whether a URI escapes a character that needs no escape, such as a letter or a dot.
func hasNeedlessEscape(uri string) bool {
	parsed, err := url.Parse(uri)
	return err == nil && (parsed.RawPath != "" && strings.Contains(parsed.RawPath, "%") || strings.Contains(parsed.Opaque, "%"))
}

// targetNames lists the names by which a selector may match a target that was reached from start, which is empty for an absolute path.
func (p *pathFinder) targetNames(target, start, scheme string) (t flow.Target) {
	names := func(path string) []string {
		// A folder stands for what it holds, so a pattern for its files matches it too.
		if files.IsDir(target) {
			return []string{path, path + "/"}
		}
		return []string{path}
	}
	own := target
	if start != "" {
		own, _ = filepath.Rel(start, target) // Both are absolute.
	}
	t.Names, t.Absolute = names(scheme+own), names(target)
	switch {
	case scheme != "":
		t.Names = append(t.Names, names(scheme+(&url.URL{Path: own}).EscapedPath())...)
		t.Absolute = append(t.Absolute, names("file://"+target)...)
	case start != "":
		t.Names = append(t.Names, names("./"+own)...)
	}
	if files.Within(target, p.workDir) {
		fromWorkDir, _ := filepath.Rel(p.workDir, target)
		t.Absolute = append(t.Absolute, names(fromWorkDir)...)
	}
	return t
}

// visitTargets visits each place to which a text leads from, or into, the server's
// grants. The target is empty where the gateway cannot tell which file the server would open.
func (p *pathFinder) visitTargets(text string, visit func(target, start string, linked bool)) {
	scheme := uriScheme().FindString(text)
	forms := []string{text[len(scheme):]}
	if uri, err := url.Parse(text); scheme != "" && err == nil {
		opaque, _ := url.PathUnescape(uri.Opaque)
		forms = append(forms, opaque+uri.Host+uri.Path)
		if strings.EqualFold(uri.Scheme, "file") {
			forms = append(forms, uri.Path)
		}
	}
	// The kernel applies ".." after it has followed a link, and many libraries apply it before.
	for _, form := range slices.Clone(forms) {
		if form != "" {
			forms = append(forms, filepath.Clean(form))
		}
	}
	try := func(path, start string) {
		target, links := follow(path)
		throughProcess := func(l files.Link) bool { return files.WithinAny(l.Path, processPaths) }
		granted := func(l files.Link) bool { return p.isGranted(l.Path) }
		switch {
		case files.WithinAny(target, processPaths) || slices.ContainsFunc(links, throughProcess) || throughSharedMemory(path, links):
			visit("", start, false)
		case !p.isGranted(target) && !slices.ContainsFunc(links, granted):
		case !files.Exists(target) && !isASCII(target) && hasUnicodeVariant(target):
			visit("", start, false)
		default:
			visit(target, start, slices.ContainsFunc(links, granted))
		}
	}
	if trimmed := strings.TrimSpace(text); trimmed != text {
		// Some servers drop the blanks around an argument.
		p.visitTargets(trimmed, visit)
	}
	for _, form := range sortedSet(forms) {
		if filepath.IsAbs(form) {
			try(form, "")
			continue
		}
		first, _, _ := strings.Cut(form, "/")
		for _, start := range p.starts {
			// Any word could name a new file. A missing file therefore counts only in a folder where a server is likely to start.
			if form != "" && (files.Exists(start+"/"+first) || scheme == "" && slices.Contains(p.likely, start)) {
				try(start+"/"+form, start)
			}
		}
	}
}

// throughSharedMemory reports whether a path may pass through /dev/shm, which is a link to /tmp for the server alone.
func throughSharedMemory(path string, links []files.Link) bool {
	for _, link := range links {
		path += "/" + link.Target
	}
	names := strings.Split(path, "/")
	return slices.Contains(names, "dev") && slices.Contains(names, "shm")
}

func (p *pathFinder) isGranted(path string) bool { return files.WithinAny(path, p.granted) }

// follow returns where a path leads for a server, whether or not a file is there, and the links on the way.
func follow(path string) (target string, links []files.Link) {
	// A link that leads through a missing folder, or through the sandbox's name for /tmp, can leave another link in the path.
	for range 40 {
		var more []files.Link
		target, more, _ = files.Resolve(replaceRoot(path, sandbox.HostTmp, "/tmp"))
		links = append(links, more...)
		if target == path {
			break
		}
		path = target
	}
	return target, links
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > 0x7f })
}

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
