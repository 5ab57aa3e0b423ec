package claude

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"touba/flow"
	"touba/flow/appa"
	"touba/flow/trajectory"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// pathKeys maps each tool that opens files in the client's own process to the argument that names them.
var pathKeys = map[string]string{
	"Read": "file_path", "Grep": "path", "Glob": "path",
	"Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path",
}

var writeTools = map[string]bool{"Write": true, "Edit": true, "MultiEdit": true, "NotebookEdit": true}

// sharedConfig is the part of the client's folder that holds no credential and no other trajectory's data.
var sharedConfig = []string{"CLAUDE.md", "agents", "commands", "plans", "plugins", "rules", "skills"}

// absolute spells a path as the client opens it, which removes ".." before it follows any link.
func (s *step) absolute(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(home(), path[1:])
	}
	if !filepath.IsAbs(path) {
		return filepath.Join(s.hookEvent.Dir, path)
	}
	return filepath.Clean(path)
}

// reach returns the real path of a file that the agent may open, whatever the policy says.
func (s *step) reach(path string, write bool) (string, error) {
	real, links, _ := files.Resolve(path)
	refuse := func(why, next string) (string, error) {
		return "", diag.Errorf(errcode.ClaudePathRefused, "%s %s", path, why).Hintf("%s", next)
	}
	// A link in /proc leads elsewhere for the client than for the guard.
	kernel := []string{"/proc", "/sys", "/dev"}
	if withinAny(real, kernel) || slices.ContainsFunc(links, func(l files.Link) bool { return withinAny(l.Path, kernel) }) {
		return refuse("shows the kernel, or the inside of a process", "use Bash, which has a /proc of its own")
	}
	p := &s.places
	config := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return files.Within(real, filepath.Join(p.config[0], name)) })
	}
	switch {
	case write && config("plans"), !write && config(sharedConfig...):
	case !write && s.isOutput(real):
		label, known := s.session.outputs[real]
		if !known {
			label = s.session.seen
		}
		if problem := s.holds("the output in "+path, label); problem != nil {
			return "", problem.Hintf("make the call that gave it yourself, with less output")
		}
	case withinAny(real, p.hidden) || hasPart(real, func(part string) bool { return strings.HasPrefix(part, launchPrefix) }):
		return refuse("belongs to the guard or to Claude Code", "work without it")
	case write && !withinAny(real, p.writable):
		return refuse("lies outside the working folders", "write in "+p.writable[0]+", or have the user add a folder with --write")
	case write && (withinAny(real, p.unchangeable()) || slices.ContainsFunc(p.writable, func(dir string) bool {
		return files.Within(real, dir) && hasPart(real[len(dir):], func(part string) bool { return part == ".claude" || part == ".git" })
	})):
		return refuse("can make Claude Code or git run a command outside the sandbox", "ask the user to change it")
	}
	return real, nil
}

// isOutput reports whether the client keeps a long result or a background command's output of this session in the file.
func (s *step) isOutput(real string) bool {
	dir := filepath.Dir(real)
	if s.session.transcript != "" && dir == resolved(filepath.Join(filepath.Dir(s.session.transcript), s.session.id, "tool-results"))[0] {
		return true
	}
	_, known := s.session.outputs[real]
	return known
}

// readContract returns the contract that a Read of the path gets, or nil.
func (h *Host) readContract(path string) *trajectory.Tool {
	in := input{}
	in.set("file_path", path)
	arguments, err := in.arguments()
	if err != nil {
		return nil
	}
	tool, _ := h.policy.Match(flow.Call{Tool: appa.ClaudeCodeID("Read"), Arguments: arguments})
	return tool
}

// fileLabel returns the label that the contract of Read gives a path. It is not
// ok if an agent with the held label may not read it, or if only a call could tell.
func (h *Host) fileLabel(path string, held flow.Label) (label flow.Label, ok bool) {
	tool := h.readContract(path)
	if tool == nil || tool.Annotator != nil || tool.DeltaAudience != nil {
		return label, false
	}
	requires := tool.Contract.Requires
	if len(requires.Excluded) > 0 || len(tool.Contains.Whole) > 0 || tool.Contains.Collection != "" {
		return label, false
	}
	requires.Contains = tool.Contains.Fixed
	label = tool.Contract.Delta
	return label, len(requires.Check(held.Combine(label), nil, h.policy.Directory())) == 0
}

// readable reports whether a Read of the path would be released and leave the label as it is.
func (h *Host) readable(path string, held flow.Label) bool {
	return !h.isChanged(path, held) && !slices.ContainsFunc(h.namesOf(path), func(name string) bool { return !h.nameReadable(name, held) })
}

// nameReadable is readable for this one name of a file.
func (h *Host) nameReadable(path string, held flow.Label) bool {
	label, ok := h.fileLabel(path, held)
	return h.Observe || ok && covers(held, label)
}

// checkFile puts the real path in the arguments, so that one file has one contract however it is spelled.
func (s *step) checkFile(c *call, in input) error {
	key := pathKeys[c.tool]
	search := key == "path"
	given := in.text(key)
	// JavaScript counts a byte-order mark as a blank.
	if given != strings.Trim(strings.TrimSpace(given), "\ufeff") {
		return diag.Errorf(errcode.ClaudePathRefused, "the path %q starts or ends with a blank, which Claude Code may drop", given).Hintf("leave it out, or use Bash")
	}
	path := s.absolute(given)
	write := writeTools[c.tool]
	real, err := s.reach(path, write)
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
		c.trail, c.ended = s.places.follow(path, real), s.launched-len(s.shells)
	}
	switch info, absent := os.Stat(real); {
	case c.tool == "Read" && absent != nil && twin(path) != "":
		return diag.Errorf(errcode.ClaudePathRefused, "%s does not exist, and Claude Code would read %+q in its place", path, twin(path)).Hintf("name that file exactly")
	case c.tool == "Read":
		if name := s.strictestName(append(s.namesOf(real), path), held); name != "" {
			in.set(key, name)
			c.fileLabel, err = s.offerChangedFile(real)
			return err
		}
		return diag.Errorf(errcode.ClaudePathRefused, "a link gives %s several names, which the policy treats differently", path).Hintf("read %s itself, or ask the user to give its names one contract", real)
	case absent != nil || c.tool == "Glob" && !s.places.holdsHidden(real):
		return nil //nolint:nilerr // A path that is not there shows nothing, and the tool says so itself.
	case search && info.IsDir():
		if s.places.holdsHidden(real) || len(s.survey([]string{real}, held)) > 0 {
			return diag.Errorf(errcode.ClaudePathRefused, "%s holds files that this agent may not read yet", path).Hintf("search a folder below it, or use grep in Bash, which passes over them")
		}
	case !s.readable(real, held) || !s.readable(path, held):
		// The result of an edit shows the file.
		return diag.Errorf(errcode.ClaudeDataUnlabelled, "%s is restricted, and %s would show what it holds", path, c.tool).Hintf("use Read on it first")
	}
	return nil
}

// strictestName returns the one of a file's names under which a Read is decided, or ""
// if none stands for the others. The policy may restrict a link by its own name, and with it the file that it leads to.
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

// twin returns the file that the client reads for an absent screenshot, or "". Its name has the other kind of blank before AM or PM.
func twin(path string) string {
	if parts := screenshot.FindStringSubmatch(path); parts != nil {
		for _, blank := range []string{" ", "\u202f"} {
			if _, err := os.Stat(parts[1] + blank + parts[2]); err == nil {
				return parts[1] + blank + parts[2]
			}
		}
	}
	return ""
}

var screenshot = regexp.MustCompile(`(?is)^(.*)[ \x{202f}]([AP]M\.png)$`)

func (p *places) holdsHidden(dir string) bool {
	return slices.ContainsFunc(p.hidden, func(hidden string) bool { return files.Within(hidden, dir) })
}

// A trail is the state of each name on the way to a file, as far as a command could change it.
type trail map[string]stamp

// A stamp changes when its file is renamed, and no command can set it back.
type stamp struct {
	inode   uint64
	changed unix.Timespec
}

func stampOf(path string) stamp {
	var info unix.Stat_t
	_ = unix.Lstat(path, &info) // One that is absent has the zero stamp.
	return stamp{info.Ino, info.Ctim}
}

// follow returns the trail from a path to its real one. A way that it cannot vouch for counts as moved.
func (p *places) follow(path, real string) trail {
	_, links, _ := files.Resolve(path)
	paths, unsure := []string{real}, trail{path: {}}
	for _, link := range links {
		// The folder of "folder/.." is above neither a link nor the file.
		if strings.Contains(link.Target, "..") && link.Target != filepath.Clean(link.Target) {
			return unsure
		}
		paths = append(paths, link.Path)
	}
	t := trail{}
	for _, path := range paths {
		for ; withinAny(path, p.writable) && !slices.Contains(p.writable, path); path = filepath.Dir(path) {
			t[path] = stampOf(path)
		}
	}
	// The stamps must be those of the way that is decided on.
	if now, met, _ := files.Resolve(path); now != real || !slices.Equal(met, links) {
		return unsure
	}
	return t
}

// moved reports whether a running command may have swapped a link in between the decision and the read.
func (t trail) moved() bool {
	for path, before := range t {
		if now := stampOf(path); now != before || before == (stamp{}) {
			return true
		}
	}
	return false
}
