package autorun

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/gcfg/v2"
	"mvdan.cc/sh/v3/shell"

	"touba/internal/files"
	"touba/internal/lazy"
)

const (
	maxConfigBytes = 16 << 20
	// ownCommonDir is the placeholder text for "commondir", a file that redirects a repository's hooks and
	// configuration. This text points at the repository itself. Git refuses an empty file, and libgit2 reads a
	// path as relative to the repository only if it starts with "./".
	ownCommonDir = "./\n"
)

// commandSettings are the settings whose value is a command line, without the name of their subsection.
var commandSettings = []string{
	"core.fsmonitor", "core.sshcommand", "core.editor", "core.pager", "core.askpass", "credential.helper", "gpg.program", "sequence.editor",
	"filter.clean", "filter.smudge", "filter.process", "diff.external", "diff.command", "diff.textconv", "merge.driver", "hook.command",
}

// sectionHeader matches the start of a section. Git allows a setting on the same line, and the parser does not.
var sectionHeader = lazy.Regexp(`(?m)^[ \t]*\[[\w.-]+(?:[ \t]+"(?:[^"\\\n]|\\.)*")?\]`)

// A gitConfig holds the settings that say where else git finds hooks and configuration.
type gitConfig struct {
	hooksPaths, workTrees []string
	// commands holds the command lines that git runs as part of its ordinary work.
	commands []string
}

// isGitDir reports whether a folder is a git directory, such as ".git" or a bare repository. A process
// could remove HEAD for a while to hide one, so the files that it cannot change are tested too.
func isGitDir(dir string) bool {
	has := func(name string) bool { return files.Exists(filepath.Join(dir, name)) }
	return has("HEAD") && has("objects") && has("refs") || has("commondir") ||
		strings.Contains(readText(filepath.Join(dir, "config")), "repositoryformatversion")
}

// addAccountConfig adds the configuration that all repositories share, and returns its values of core.hooksPath.
func (f *finder) addAccountConfig() []string {
	home := os.Getenv("HOME")
	var config gitConfig
	for _, path := range []string{
		"/etc/gitconfig", os.Getenv("GIT_CONFIG_SYSTEM"), os.Getenv("GIT_CONFIG_GLOBAL"),
		filepath.Join(home, ".gitconfig"), filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git", "config"),
	} {
		if filepath.IsAbs(path) && files.Exists(path) {
			f.addConfig(path, &config, map[string]bool{})
		}
	}
	for _, path := range config.hooksPaths {
		path = gitPath("", path)
		if filepath.IsAbs(path) {
			f.addHooks(path)
		}
	}
	f.addScripts("", config.commands)
	return config.hooksPaths
}

// addWorkTree adds the repository whose ".git" lies in a folder, and reports whether there is one.
func (f *finder) addWorkTree(dir string, accountHooks []string) bool {
	path := filepath.Join(dir, ".git")
	if !files.Exists(path) {
		return false
	}
	// Claude Code is usually started at the top of a work tree, so its files are protected there even if they
	// do not exist yet.
	f.addClaudeFiles(dir, true)
	// A linked work tree and a submodule have a file there, which names the real folder.
	if !files.IsDir(path) {
		f.add(File{Path: path})
		target, found := strings.CutPrefix(readText(path), "gitdir: ")
		if !found {
			return true
		}
		path = gitPath(dir, target)
	}
	f.addGitDir(path, dir, accountHooks)
	return true
}

// addGitDir adds a repository's hooks and configuration, and those of its submodules and linked work trees.
// A relative core.hooksPath starts at workDir.
func (f *finder) addGitDir(dir, workDir string, accountHooks []string) {
	dir, err := f.resolve(dir)
	if err != nil {
		f.add(File{Path: dir, Dir: true})
		return
	}
	if files.Closed(dir) {
		f.addUnreadable(dir)
		return
	}
	if !f.firstVisit(workDir, dir) {
		return
	}
	commonFile := filepath.Join(dir, "commondir")
	f.add(File{Path: commonFile, Text: ownCommonDir})
	common, _ := f.resolve(gitPath(dir, cmp.Or(readText(commonFile), ".")))

	config := gitConfig{hooksPaths: slices.Clone(accountHooks)}
	f.addConfig(filepath.Join(common, "config"), &config, map[string]bool{})
	// Git reads this file only with extensions.worktreeConfig. It is protected anyway, because ordinary commands
	// such as `git sparse-checkout` turn that setting on later.
	f.addConfig(filepath.Join(dir, "config.worktree"), &config, map[string]bool{})
	f.addHooks(filepath.Join(common, "hooks"))
	// Relative paths need the work tree. If that is known and not given here, they are added when it is
	// examined.
	if workDir != dir || filepath.Base(dir) != ".git" && common == dir && len(config.workTrees) == 0 {
		for _, path := range config.hooksPaths {
			f.addHooks(gitPath(workDir, path))
		}
		f.addScripts(workDir, config.commands)
	}

	for _, path := range config.workTrees {
		f.addWorkTree(gitPath(dir, path), accountHooks)
	}
	if common != dir {
		if link := readText(filepath.Join(dir, "gitdir")); link != "" && workDir == dir {
			f.addWorkTree(filepath.Dir(gitPath(dir, link)), accountHooks)
		}
	}
	for _, name := range []string{"modules", "worktrees"} {
		f.addUnreadable(files.Search(filepath.Join(dir, name), maxFolders, func(inner string, _ []fs.DirEntry) bool {
			found := isGitDir(inner)
			if found {
				f.addGitDir(inner, inner, accountHooks)
			}
			return !found
		})...)
	}
}

// addScripts adds each existing file that a word of a command line names, such as the script of "python3 tools/strip.py".
func (f *finder) addScripts(workDir string, commands []string) {
	for _, command := range commands {
		// Git hands the line to a shell. A line that is more than a list of words is split at its blanks.
		words, _ := shell.Fields(command, func(string) string { return "" })
		for _, word := range append(words, strings.Fields(command)...) {
			path := gitPath(workDir, strings.TrimPrefix(word, "!"))
			if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && info.Mode().IsRegular() {
				f.add(File{Path: path})
			}
		}
	}
}

// addHooks adds a folder of hooks, and the scripts that links in it lead to.
func (f *finder) addHooks(dir string) {
	// Husky's hooks lie in ".husky/_", and run the scripts of the folder above.
	if filepath.Base(dir) == "_" {
		f.add(File{Path: filepath.Dir(dir), Dir: true})
	}
	f.add(File{Path: dir, Dir: true})
	entries, _ := os.ReadDir(dir) // It may be absent.
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			f.addLinked(filepath.Join(dir, entry.Name()), false)
		}
	}
}

// addConfig adds a configuration file and every file that it includes, whatever the condition of the
// include, and collects their settings.
func (f *finder) addConfig(path string, into *gitConfig, including map[string]bool) {
	f.add(File{Path: path})
	real, _, _ := files.Resolve(path)
	if including[real] {
		return
	}
	including[real] = true
	data, err := files.Read(path, maxConfigBytes)
	lower := bytes.ToLower(data)
	mentions := func(setting string) bool {
		_, key, _ := strings.Cut(setting, ".")
		return bytes.Contains(lower, []byte(key))
	}
	// If this account cannot read the file, neither can its git. Most files have none of the settings, and
	// need not be parsed.
	if err != nil || !slices.ContainsFunc(append([]string{"core.hookspath", "include.path", "core.worktree"}, commandSettings...), mentions) {
		return
	}
	data, _ = files.Text(data) // Git accepts any encoding.
	data = sectionHeader().ReplaceAll(data, []byte("$0\n"))
	err = gcfg.ReadWithCallback(bytes.NewReader(data), func(section, _, key, value string, _ bool) error {
		switch name := strings.ToLower(section + "." + key); {
		case value == "":
		case name == "core.hookspath":
			into.hooksPaths = append(into.hooksPaths, value)
		case slices.Contains(commandSettings, name):
			into.commands = append(into.commands, value)
		case name == "core.worktree":
			into.workTrees = append(into.workTrees, value)
		case name == "include.path" || name == "includeif.path":
			f.addConfig(gitPath(filepath.Dir(path), value), into, including)
		}
		return nil
	})
	if err != nil {
		f.fail(fmt.Errorf("git's configuration %s cannot be parsed: %w", path, err))
	}
}

// gitPath makes a path from git's files absolute. It does not clean it, since ".." after a link leads elsewhere.
func gitPath(base, path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return os.Getenv("HOME") + "/" + rest
	}
	if filepath.IsAbs(path) || base == "" {
		return path
	}
	return base + "/" + strings.TrimSuffix(path, "/")
}

func readText(path string) string {
	data, _ := files.Read(path, 1<<20) // An absent file names nothing.
	return strings.TrimRight(string(data), "\r\n")
}
