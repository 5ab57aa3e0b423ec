// Package autorun finds the files in writable folders that git or Claude Code would run or follow without
// asking, such as hooks and settings. Those programs run outside the sandbox, so a process that could
// write such a file would gain all the rights of the account. The sandbox makes them read-only.
//
// It examines three sets of folders. The first is every folder above a writable path, because a repository
// there may keep its hooks in that path. The second is a limited number of folders below the path. The
// third is the repositories that earlier searches found. In each repository it reads git's configuration,
// to find hooks and scripts that are kept elsewhere.
package autorun

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"touba/internal/files"
	"touba/internal/projects"
)

// maxFolders bounds the search below one writable path.
const maxFolders = 1000

// ClaudeDir is the folder with a project's settings for Claude Code, and mcpList is its list of MCP
// servers.
const (
	ClaudeDir = ".claude"
	mcpList   = ".mcp.json"
)

// definitions are the names in a [ClaudeDir] that can define hooks.
var definitions = []string{"settings.json", "settings.local.json", "skills", "agents", "commands"}

// A File is a file or a folder that a sandboxed process must neither change nor create.
type File struct {
	// Path has no link in it, and its parent exists.
	Path string
	// Dir and Text describe a placeholder that git or Claude Code treats the same as a missing file.
	Dir  bool
	Text string
}

// A LinkError means that a path leads through a link that defeats its protection: a process could replace
// the link, or create its missing target.
type LinkError struct{ Path, Real string }

func (e *LinkError) Error() string {
	return fmt.Sprintf("%s leads through a link to %s", e.Path, e.Real)
}

// A finder collects the files of one search.
type finder struct {
	writable []string
	found    map[string]File
	// links holds each link in a writable folder that leads to a found file, with the error to report unless
	// the link is itself protected.
	links map[string]*LinkError
	// visited stops cycles of links and includes.
	visited map[[2]string]bool
	err     error
}

func newFinder(writable []string) *finder {
	return &finder{writable: writable, found: map[string]File{}, links: map[string]*LinkError{}, visited: map[[2]string]bool{}}
}

// Find returns the files to protect within the writable paths, sorted. Those paths must contain no links.
// A file that is itself one of them is left out, because the operator chose to list it by name. With an
// error, Find still returns everything that it found.
func Find(writable []string) ([]File, error) {
	if len(writable) == 0 {
		return nil, nil
	}
	f := newFinder(writable)
	accountHooks := f.addAccountConfig()
	var repositories []string
	for _, root := range writable {
		for dir := root; dir != "/"; {
			dir = filepath.Dir(dir)
			f.examineFolder(dir, accountHooks)
		}
		f.addUnreadable(files.Search(root, maxFolders, func(dir string, entries []fs.DirEntry) bool {
			marked := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
				return slices.Contains([]string{".git", "HEAD", "config", ClaudeDir, mcpList}, entry.Name())
			})
			// The root is always examined, since only a part of a huge folder is listed.
			isGitDir := (marked || dir == root) && f.examineFolder(dir, accountHooks)
			if dir != root && (isGitDir || marked && files.Exists(filepath.Join(dir, ".git"))) {
				repositories = append(repositories, dir)
			}
			return !isGitDir
		})...)
	}
	// Repositories are remembered between searches. A process could otherwise create so many folders that the
	// next search reaches its limit before it finds them.
	for _, dir := range projects.RememberRepositories(repositories) {
		if f.isWritable(dir) && !slices.Contains(repositories, dir) {
			f.examineFolder(dir, accountHooks)
			if closed := files.ClosedAbove(dir); closed != "" {
				f.addUnreadable(closed)
			}
		}
	}
	return f.result()
}

// Definitions returns the given folders of Claude Code, and the targets of links among their definitions,
// as far as they lie in the writable paths.
func Definitions(writable, claudeDirs []string) ([]File, error) {
	f := newFinder(writable)
	for _, dir := range claudeDirs {
		f.addClaudeDir(dir)
	}
	return f.result()
}

func (f *finder) result() ([]File, error) {
	for _, link := range slices.Sorted(maps.Keys(f.links)) {
		if !f.isCovered(link) {
			f.fail(f.links[link])
		}
	}
	return slices.SortedFunc(maps.Values(f.found), func(a, b File) int { return strings.Compare(a.Path, b.Path) }), f.err
}

func (f *finder) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// firstVisit reports whether the path is met in this role for the first time.
func (f *finder) firstVisit(role, path string) bool {
	key := [2]string{role, path}
	first := !f.visited[key]
	f.visited[key] = true
	return first
}

func (f *finder) isWritable(path string) bool {
	return slices.ContainsFunc(f.writable, func(dir string) bool { return files.Within(path, dir) })
}

// isCovered reports whether a path is a found file, or lies in a found folder.
func (f *finder) isCovered(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if _, found := f.found[path]; found {
			return true
		}
	}
	return false
}

// examineFolder adds the files of git and Claude Code in one folder, and reports whether it is a git
// directory.
func (f *finder) examineFolder(dir string, accountHooks []string) bool {
	if !f.addWorkTree(dir, accountHooks) {
		f.addClaudeFiles(dir, false)
	}
	if !isGitDir(dir) {
		return false
	}
	f.addGitDir(dir, dir, accountHooks)
	return true
}

// addClaudeFiles adds the settings and the list of MCP servers that Claude Code reads when it is started in
// a folder. The placeholders of missing ones are folders, because git would add an empty file to a commit.
func (f *finder) addClaudeFiles(dir string, alsoMissing bool) {
	if path := filepath.Join(dir, ClaudeDir); alsoMissing || files.Exists(path) {
		f.addClaudeDir(path)
	}
	if path := filepath.Join(dir, mcpList); alsoMissing || files.Exists(path) {
		f.add(File{Path: path, Dir: true})
	}
}

func (f *finder) addClaudeDir(dir string) {
	f.add(File{Path: dir, Dir: true})
	for _, name := range definitions {
		if path := filepath.Join(dir, name); files.Exists(path) {
			f.addLinked(path, name == "skills")
		}
	}
}

// addLinked adds the target of a path, and of every link below it.
func (f *finder) addLinked(path string, skills bool) {
	real, _, absent := files.Resolve(path)
	// A missing link target cannot get a placeholder, and making a whole writable path read-only would undo
	// its grant.
	if absent != nil && f.isWritable(real) && !f.isCovered(real) || slices.Contains(f.writable, real) && real != path {
		f.fail(&LinkError{path, real})
	}
	if absent != nil {
		_, _ = f.resolve(path) // Only the links on the way matter.
		return
	}
	f.add(File{Path: path})
	if !f.firstVisit("links", real) {
		return
	}
	entries, _ := os.ReadDir(real) // A file has none.
	// The other files of a skill define nothing.
	if skills && filepath.Base(path) != "skills" && files.Exists(filepath.Join(real, "SKILL.md")) {
		f.addLinked(filepath.Join(path, "SKILL.md"), false)
		return
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			f.addLinked(filepath.Join(path, entry.Name()), skills)
		}
	}
}

// addUnreadable adds folders that could not be searched. A process could otherwise change their
// permissions and reach hooks that the search did not see.
func (f *finder) addUnreadable(dirs ...string) {
	for _, dir := range dirs {
		if slices.Contains(f.writable, dir) {
			f.fail(fmt.Errorf("the permissions of %s keep its owner from listing it", dir))
		}
		f.add(File{Path: dir, Dir: true})
	}
}

// resolve resolves a path, and remembers each link on the way that a process could replace.
func (f *finder) resolve(path string) (real string, err error) {
	real, links, err := files.Resolve(path)
	for _, link := range links {
		if f.isWritable(link.Path) && f.links[link.Path] == nil {
			f.links[link.Path] = &LinkError{path, real}
		}
	}
	return real, err
}

// add records a file. If folders on the way to it are missing, it records the first missing folder
// instead.
func (f *finder) add(file File) {
	var err error
	file.Path, err = f.resolve(file.Path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		for !files.IsDir(filepath.Dir(file.Path)) {
			file = File{Path: filepath.Dir(file.Path), Dir: true}
		}
	}
	if f.isWritable(file.Path) && !slices.Contains(f.writable, file.Path) && !f.isCovered(file.Path) {
		f.found[file.Path] = file
	}
}
