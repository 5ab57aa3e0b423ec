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

// launchPrefix starts the name of every launch's private folder, which holds its token.
const launchPrefix = "touba-claude-"

// places are the real paths that one launch treats specially.
type places struct {
	// private is the launch's own folder.
	private string
	// writable holds the working folder first.
	writable, readable []string
	// config is the client's, and hidden holds that too.
	config, hidden []string
	// frozen holds the `.claude` folders that were in the writable ones at the start, and what links to definitions lead to there.
	frozen []string
	// made is a folder that is there only to be frozen.
	made string
}

func (p *places) own(name string) string { return filepath.Join(p.private, name) }

func (p *places) remove() {
	if p.made != "" {
		os.Remove(p.made)
	}
	if p.private != "" {
		os.RemoveAll(p.private)
	}
}

func resolved(paths ...string) (real []string) {
	for _, path := range paths {
		path, _, _ = files.Resolve(path) // One that is absent counts where it would be.
		real = append(real, path)
	}
	return real
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return files.Within(path, dir) })
}

// CheckPlaces refuses a launch in which the agent could change the guard, or the client.
func (o *Options) CheckPlaces() error {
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

// outside keeps those of the paths that the agent cannot change.
func (p *places) outside(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		return !filepath.IsAbs(path) || slices.ContainsFunc(p.writable, func(dir string) bool { return passesThrough(path, dir) })
	})
}

func (h *Host) prepare() error {
	private, err := os.MkdirTemp("", launchPrefix)
	if err == nil {
		private, err = filepath.Abs(private)
	}
	if err != nil {
		return unwritable(err)
	}
	p := &h.places
	p.private = resolved(private)[0]
	p.writable, p.readable = resolved(append([]string{h.Dir}, h.Write...)...), resolved(h.Read...)
	p.config = resolved(configDirs()...)
	p.hidden = slices.Concat(resolved(h.Hidden...), p.config, []string{p.private})
	// Settings may hold hooks, which run outside the sandbox. Only a folder that exists can be frozen.
	if dir := filepath.Join(p.writable[0], autorun.ClaudeDir); os.Mkdir(dir, 0o755) == nil {
		p.made = dir
	}
	p.frozen = p.findConfig()
	for _, dir := range p.frozen {
		if real := resolved(dir)[0]; real != dir {
			return diag.Errorf(errcode.ClaudeGuardExposed, "%s is a link, which the agent could point at settings of its own", dir).Hintf("put the folder itself there")
		}
	}
	linked, err := autorun.Definitions(p.writable, append(slices.Clone(p.frozen), p.config[0]))
	if err != nil {
		return diag.Errorf(errcode.ClaudeGuardExposed, "%v, where the agent could put hooks of its own", err).Hintf("remove the link, or put a copy in its place")
	}
	for _, file := range linked {
		if !slices.Contains(p.frozen, file.Path) {
			p.frozen = append(p.frozen, file.Path)
		}
	}
	return nil
}

func (p *places) findConfig() (dirs []string) {
	for _, root := range p.writable {
		// The client cannot read a folder that the guard cannot.
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == autorun.ClaudeDir {
				if dirs = append(dirs, path); entry.IsDir() {
					return fs.SkipDir
				}
			}
			return nil
		})
	}
	return dirs
}

// checkConfig refuses to load skills and agents while some may be the agent's own work, since they can bring hooks.
func (p *places) checkConfig() error {
	for _, dir := range p.findConfig() {
		if !slices.Contains(p.frozen, dir) {
			return diag.Errorf(errcode.ClaudePathRefused, "%s has appeared since the launch, and what it defines could run outside the sandbox", dir).
				Hintf("remove it, or have the user read it and start `touba guard claude` again")
		}
	}
	return nil
}

// unchangeable returns what the client or git runs or obeys in the writable folders, whether or not it exists.
func (p *places) unchangeable() []string {
	paths := slices.Clone(p.frozen)
	found, _ := autorun.Find(p.writable) // What it cannot protect refuses every command of Bash.
	for _, file := range found {
		paths = append(paths, file.Path)
	}
	return paths
}

func hasPart(path string, match func(part string) bool) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), match)
}
