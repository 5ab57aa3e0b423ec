package claude

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"touba/internal/autorun"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// launchPrefix starts the name of every launch's private folder. The folder holds the launch's token, so no file tool may open one.
const launchPrefix = "touba-claude-"

// launchPaths are the real paths that one launch treats specially.
type launchPaths struct {
	// private is the launch's own folder.
	private string
	// writable holds the working folders, with the main one first. readable holds those of --read.
	writable, readable []string
	// config holds the client's own folders. hidden holds everything that the agent must not read, including config.
	config, hidden []string
	// readOnly holds the `.claude` folders that were in the working folders at the start, and the targets of links
	// among the client's definitions. They can define hooks, which run outside the sandbox.
	readOnly []string
	// placeholder is an empty `.claude` folder that was created only to be mounted read-only.
	placeholder string
}

func (p *launchPaths) privateFile(name string) string { return filepath.Join(p.private, name) }

func (p *launchPaths) remove() {
	if p.placeholder != "" {
		os.Remove(p.placeholder)
	}
	if p.private != "" {
		os.RemoveAll(p.private)
	}
}

func resolved(paths ...string) (real []string) {
	for _, path := range paths {
		path, _, _ = files.Resolve(path) // An absent path resolves to where it would be created.
		real = append(real, path)
	}
	return real
}

// checkPaths refuses a launch in which the agent could change the guard, or the client.
func (o *Options) checkPaths() error {
	self, _ := os.Executable()
	for _, dir := range resolved(append([]string{o.Dir}, o.Write...)...) {
		for _, path := range slices.Concat(o.Protected, o.Hidden, configDirs(), []string{o.Client, self, filepath.Join(os.TempDir(), launchPrefix)}) {
			if passesThrough(path, dir) || files.Within(dir, resolved(path)[0]) {
				return diag.Errorf(errcode.ClaudeGuardExposed, "the agent may write in %s, and so could change %s", dir, path).
					Hintf("work in a folder that holds only the project, and keep the policy, its lock and the state outside it")
			}
		}
	}
	for _, dir := range resolved(o.Read...) {
		if files.Within(resolved(os.TempDir())[0], dir) {
			return diag.Errorf(errcode.ClaudeGuardExposed, "Bash may read %s, which holds the token of every launch", dir).Hintf("give --read a folder below it")
		}
	}
	return nil
}

// passesThrough reports whether a path, or a link on the way to it, lies in a folder.
func passesThrough(path, dir string) bool {
	real, links, _ := files.Resolve(path)
	return files.Within(real, dir) || slices.ContainsFunc(links, func(l files.Link) bool { return files.Within(l.Path, dir) })
}

// withoutWritable removes the paths that the agent could change.
func (p *launchPaths) withoutWritable(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		return !filepath.IsAbs(path) || slices.ContainsFunc(p.writable, func(dir string) bool { return passesThrough(path, dir) })
	})
}

// prepare creates the launch's private folder, and finds the paths to protect.
func (h *Host) prepare() error {
	private, err := os.MkdirTemp("", launchPrefix)
	if err == nil {
		private, err = filepath.Abs(private)
	}
	if err != nil {
		return unwritable(err)
	}
	p := &h.paths
	p.private = resolved(private)[0]
	p.writable, p.readable = resolved(append([]string{h.Dir}, h.Write...)...), resolved(h.Read...)
	p.config = resolved(configDirs()...)
	p.hidden = slices.Concat(resolved(h.Hidden...), p.config, []string{p.private})
	// The agent must not create settings, since their hooks run outside the sandbox. Only an existing folder can be mounted read-only.
	if dir := filepath.Join(p.writable[0], autorun.ClaudeDir); os.Mkdir(dir, 0o755) == nil {
		p.placeholder = dir
	}
	p.readOnly = p.findConfig()
	for _, dir := range p.readOnly {
		if real := resolved(dir)[0]; real != dir {
			return diag.Errorf(errcode.ClaudeGuardExposed, "%s is a link, which the agent could point at settings of its own", dir).Hintf("put the folder itself there")
		}
	}
	linked, err := autorun.Definitions(p.writable, append(slices.Clone(p.readOnly), p.config[0]))
	if err != nil {
		return diag.Errorf(errcode.ClaudeGuardExposed, "%v, where the agent could put hooks of its own", err).Hintf("remove the link, or put a copy in its place")
	}
	for _, file := range linked {
		if !slices.Contains(p.readOnly, file.Path) {
			p.readOnly = append(p.readOnly, file.Path)
		}
	}
	return nil
}

// findConfig returns every `.claude` in the working folders.
func (p *launchPaths) findConfig() (dirs []string) {
	for _, root := range p.writable {
		// The client cannot read a folder that the guard cannot.
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == autorun.ClaudeDir {
				dirs = append(dirs, path)
				if entry.IsDir() {
					return fs.SkipDir
				}
			}
			return nil
		})
	}
	return dirs
}

// checkConfig refuses to load skills and agents if the agent may have written some, since they can define hooks.
func (p *launchPaths) checkConfig() error {
	for _, dir := range p.findConfig() {
		if !slices.Contains(p.readOnly, dir) && !isEmptyFolder(dir) {
			return diag.Errorf(errcode.ClaudePathRefused, "%s has appeared since the launch, and what it defines could run outside the sandbox", dir).
				Hintf("remove it, or have the user read it and start `touba guard claude` again")
		}
	}
	return nil
}

// isEmptyFolder reports whether a path is a folder that defines nothing, such as the placeholder that the
// sandbox keeps in each repository while a command runs. A link does not count.
func isEmptyFolder(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() {
		return false
	}
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

// autorunPaths returns the paths in the working folders from which the client or git would run commands, whether or not they exist.
func (p *launchPaths) autorunPaths() []string {
	paths := slices.Clone(p.readOnly)
	found, _ := autorun.Find(p.writable) // After an error the sandbox refuses every command, for the same reason.
	for _, file := range found {
		paths = append(paths, file.Path)
	}
	return paths
}

func hasComponent(path string, match func(part string) bool) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), match)
}
