// Package autorun finds the files in writable folders that git or Claude Code
// would run or obey without asking. Those programs run outside the sandbox, so
// whoever may write such a file has all the rights of the account.
//
// It looks at each folder above a writable path, since a repository there may
// keep its hooks in that path, and at a bounded number of folders below it,
// and at the repositories that it has found before.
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

// ClaudeDir is the folder of a project's settings for Claude Code, and mcpList its list of MCP servers.
const (
	ClaudeDir = ".claude"
	mcpList   = ".mcp.json"
)

// definitions are the names in a [ClaudeDir] that can bring hooks.
var definitions = []string{"settings.json", "settings.local.json", "skills", "agents", "commands"}

// A File is a file or a folder that must not be changed, or made if it is absent.
type File struct {
	// Path has no link in it, and its parent exists.
	Path string
	// Dir and Text describe a placeholder that means the same to its reader as no file at all.
	Dir  bool
	Text string
}

// A LinkError says that a path leads through a link to a place that cannot be
// protected: the link can be replaced, or what it leads to can be made.
type LinkError struct{ Path, Real string }

func (e *LinkError) Error() string {
	return fmt.Sprintf("%s leads through a link to %s", e.Path, e.Real)
}

type finder struct {
	writable []string
	found    map[string]File
	// links holds the links in writable folders that lead to what was found, each with its error.
	links map[string]*LinkError
	// visited keeps links and includes from leading in a circle.
	visited map[[2]string]bool
	err     error
}

func newFinder(writable []string) *finder {
	return &finder{writable: writable, found: map[string]File{}, links: map[string]*LinkError{}, visited: map[[2]string]bool{}}
}

// Find returns the files within the writable paths, which are real ones, sorted. It leaves out
// a file that is itself among those paths, since to list it by name is the operator's choice.
// Beside an error it returns all that it did find.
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
			if dir != root && (isGitDir || marked && exists(filepath.Join(dir, ".git"))) {
				repositories = append(repositories, dir)
			}
			return !isGitDir
		})...)
	}
	// A writer could make so many folders that the next search ends before a repository that this one found.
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

// Definitions returns, within the writable paths, the given folders of Claude Code's and what links among their definitions lead to.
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

// isCovered reports whether a path lies in something that was found.
func (f *finder) isCovered(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if _, found := f.found[path]; found {
			return true
		}
	}
	return false
}

// examineFolder examines one folder, and reports whether it is git's own.
func (f *finder) examineFolder(dir string, accountHooks []string) bool {
	isWorkTree := f.addWorkTree(dir, accountHooks)
	// Claude Code is started at the top of a repository, so there its files are kept from being made too.
	// The placeholders are folders, since git would add an empty file to a commit.
	reserve := isWorkTree && slices.Contains(f.writable, dir)
	if path := filepath.Join(dir, ClaudeDir); reserve || exists(path) {
		f.addClaudeDir(path)
	}
	if path := filepath.Join(dir, mcpList); reserve || exists(path) {
		f.add(File{Path: path, Dir: true})
	}
	if !isGitDir(dir) {
		return false
	}
	f.addGitDir(dir, dir, accountHooks)
	return true
}

func (f *finder) addClaudeDir(dir string) {
	f.add(File{Path: dir, Dir: true})
	for _, name := range definitions {
		if path := filepath.Join(dir, name); exists(path) {
			f.addLinked(path, name == "skills")
		}
	}
}

// addLinked adds what a path, or any link below it, leads to.
func (f *finder) addLinked(path string, skills bool) {
	real, _, absent := files.Resolve(path)
	// Nothing can stand in for a missing hook, and to freeze a whole writable path would undo its grant.
	if absent != nil && f.isWritable(real) && !f.isCovered(real) || slices.Contains(f.writable, real) && real != path {
		f.fail(&LinkError{path, real})
	}
	if absent != nil {
		f.resolve(path)
		return
	}
	f.add(File{Path: path})
	if !f.firstVisit("links", real) {
		return
	}
	entries, _ := os.ReadDir(real) // A file has none.
	// The other files of a skill define nothing.
	if skills && filepath.Base(path) != "skills" && exists(filepath.Join(real, "SKILL.md")) {
		f.addLinked(filepath.Join(path, "SKILL.md"), false)
		return
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			f.addLinked(filepath.Join(path, entry.Name()), skills)
		}
	}
}

// addUnreadable adds folders that could not be searched, so that they stay closed.
func (f *finder) addUnreadable(dirs ...string) {
	for _, dir := range dirs {
		if slices.Contains(f.writable, dir) {
			f.fail(fmt.Errorf("the permissions of %s keep its owner from listing it", dir))
		}
		f.add(File{Path: dir, Dir: true})
	}
}

// resolve resolves a path, and remembers each link on the way that a writer could replace.
func (f *finder) resolve(path string) (real string, err error) {
	real, links, err := files.Resolve(path)
	for _, link := range links {
		if f.isWritable(link.Path) && f.links[link.Path] == nil {
			f.links[link.Path] = &LinkError{path, real}
		}
	}
	return real, err
}

// add records a file. If folders on the way to it are missing, the first of them stands for it.
func (f *finder) add(file File) {
	var err error
	file.Path, err = f.resolve(file.Path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		for !isDir(filepath.Dir(file.Path)) {
			file = File{Path: filepath.Dir(file.Path), Dir: true}
		}
	}
	if f.isWritable(file.Path) && !slices.Contains(f.writable, file.Path) && !f.isCovered(file.Path) {
		f.found[file.Path] = file
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
