package claude

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/lazy"
)

// pathKeys names the path argument of each tool that opens files in the client's own process, outside the sandbox.
var pathKeys = map[string]string{
	"Read": "file_path", "Grep": "path", "Glob": "path",
	"Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path",
}

var writeTools = map[string]bool{"Write": true, "Edit": true, "MultiEdit": true, "NotebookEdit": true}

// sharedConfig is the part of the client's folder that may be read, since it holds no credentials and no transcripts.
var sharedConfig = []string{"CLAUDE.md", "agents", "commands", "plans", "plugins", "rules", "skills"}

// absolute makes a path absolute as the client does, which removes ".." before it follows any link.
func (s *step) absolute(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(home(), path[1:])
	}
	if !filepath.IsAbs(path) {
		return filepath.Join(s.hookEvent.Dir, path)
	}
	return filepath.Clean(path)
}

// checkPath returns a file's real path, or refuses it by the rules that hold under any policy. These keep the agent
// from the guard's token and state, from the client's credentials, and from writing anything that runs outside
// the sandbox.
func (s *step) checkPath(path string, write bool) (string, error) {
	real, links, _ := files.Resolve(path)
	refuse := func(why, next string) (string, error) {
		return "", diag.Errorf(errcode.ClaudePathRefused, "%s %s", path, why).Hintf("%s", next)
	}
	// A link in /proc leads to another place for the client than for the guard, so it cannot be checked.
	kernel := []string{"/proc", "/sys", "/dev"}
	if files.WithinAny(real, kernel) || slices.ContainsFunc(links, func(l files.Link) bool { return files.WithinAny(l.Path, kernel) }) {
		return refuse("shows the kernel, or the inside of a process", "use Bash, which has a /proc of its own")
	}
	p := &s.paths
	config := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return files.Within(real, filepath.Join(p.config[0], name)) })
	}
	switch {
	case write && config("plans"), !write && config(sharedConfig...):
	case !write && s.isOutput(real):
		label, known := s.session.outputs[real]
		if !known {
			label = s.session.combinedLabel
		}
		if problem := s.checkLabel("the output in "+path, label); problem != nil {
			return "", problem.Hintf("make the call that gave it yourself, with less output")
		}
	case files.WithinAny(real, p.hidden) || hasComponent(real, func(part string) bool { return strings.HasPrefix(part, launchPrefix) }):
		return refuse("belongs to the guard or to Claude Code", "work without it")
	case write && !files.WithinAny(real, p.writable):
		return refuse("lies outside the working folders", "write in "+p.writable[0]+", or have the user add a folder with --write")
	case write && (files.WithinAny(real, p.autorunPaths()) || slices.ContainsFunc(p.writable, func(dir string) bool {
		return files.Within(real, dir) && hasComponent(real[len(dir):], func(part string) bool { return part == ".claude" || part == ".git" })
	})):
		return refuse("can make Claude Code or git run a command outside the sandbox", "ask the user to change it")
	}
	return real, nil
}

// isOutput reports whether the client saves one of this session's long results or background outputs in the file.
func (s *step) isOutput(real string) bool {
	dir := filepath.Dir(real)
	if s.session.transcript != "" && dir == resolved(filepath.Join(filepath.Dir(s.session.transcript), s.session.id, "tool-results"))[0] {
		return true
	}
	_, known := s.session.outputs[real]
	return known
}

// checkFile checks a file tool's path. It replaces the argument with the real path, so that a file has one
// contract however its path is written.
func (s *step) checkFile(c *call, in input) error {
	key := pathKeys[c.tool]
	search := key == "path"
	given := in.text(key)
	// The client may trim the path, and so open another file than the one checked. JavaScript also trims a byte-order mark.
	if given != strings.Trim(strings.TrimSpace(given), "\ufeff") {
		return diag.Errorf(errcode.ClaudePathRefused, "the path %q starts or ends with a blank, which Claude Code may drop", given).Hintf("leave it out, or use Bash")
	}
	path := s.absolute(given)
	write := writeTools[c.tool]
	real, err := s.checkPath(path, write)
	if err == nil && write {
		err = s.checkWriter(s.agent)
	}
	if err != nil {
		return err
	}
	in.set(key, real)
	c.path = real
	held := s.agent.label
	if c.tool == "Read" || c.tool == "Grep" {
		c.snapshot = s.paths.snapshot(path, real)
		c.endedShells = s.launched - len(s.shells)
	}
	info, statErr := os.Stat(real)
	switch {
	case c.tool == "Read" && statErr != nil && screenshotFallback(path) != "":
		return diag.Errorf(errcode.ClaudePathRefused, "%s does not exist, and Claude Code would read %+q in its place", path, screenshotFallback(path)).Hintf("name that file exactly")
	case c.tool == "Read":
		if name := s.strictestName(append(s.namesOf(real), path), held); name != "" {
			in.set(key, name)
			c.fileLabel, err = s.offerChangedFile(real)
			return err
		}
		return diag.Errorf(errcode.ClaudePathRefused, "a link gives %s several names, which the policy treats differently", path).Hintf("read %s itself, or ask the user to give its names one contract", real)
	case statErr != nil || c.tool == "Glob" && !s.paths.containsHidden(real):
		return nil //nolint:nilerr // A path that is not there shows nothing, and the tool says so itself.
	case search && info.IsDir():
		if s.paths.containsHidden(real) || len(s.restrictedPaths([]string{real}, held)) > 0 {
			return diag.Errorf(errcode.ClaudePathRefused, "%s holds files that this agent may not read yet", path).Hintf("search a folder below it, or use grep in Bash, which skips them")
		}
	case !s.readable(real, held) || !s.readable(path, held):
		// The result of an edit or a search shows the file's contents.
		return diag.Errorf(errcode.ClaudeDataUnlabelled, "%s is restricted, and %s would show what it holds", path, c.tool).Hintf("use Read on it first")
	}
	return nil
}

// strictestName chooses the name under which a Read is decided. Through links a file can have several names,
// each with its own contract. The chosen name's label must cover those of the others. It returns "" if there is
// no such name.
func (h *Host) strictestName(names []string, held flow.Label) string {
	for _, name := range names {
		label, known := h.fileLabel(name, held)
		if !slices.ContainsFunc(names, func(other string) bool {
			if other == name || h.nameReadable(other, held) {
				return false
			}
			otherLabel, ok := h.fileLabel(other, held)
			return !known || !ok || !covers(label, otherLabel)
		}) {
			return name
		}
	}
	return ""
}

// screenshotFallback returns the file that the client would read in place of an absent screenshot, or "". The client tries the
// other kind of space before AM or PM, and that file has not been checked.
func screenshotFallback(path string) string {
	if parts := screenshot().FindStringSubmatch(path); parts != nil {
		for _, blank := range []string{" ", "\u202f"} {
			if _, err := os.Stat(parts[1] + blank + parts[2]); err == nil {
				return parts[1] + blank + parts[2]
			}
		}
	}
	return ""
}

var screenshot = lazy.Regexp(`(?is)^(.*)[ \x{202f}]([AP]M\.png)$`)

func (p *launchPaths) containsHidden(dir string) bool {
	return slices.ContainsFunc(p.hidden, func(hidden string) bool { return files.Within(hidden, dir) })
}
