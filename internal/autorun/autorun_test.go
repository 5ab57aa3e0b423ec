package autorun_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"touba/internal/autorun"
)

func TestUnusualRepositories(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	for name, c := range map[string]struct {
		tree               map[string]string
		protected, refusal string
	}{
		"a .git file that names nothing":         {tree: map[string]string{".git": "junk"}, protected: ".git"},
		"a .git file with a missing target":      {tree: map[string]string{".git": "gitdir: gone/repo"}, protected: "gone"},
		"a configuration that is not yet in use": {tree: map[string]string{".git/config": ""}, protected: ".git/config.worktree"},
		"Husky's scripts":                        {tree: map[string]string{".git/config": "[core]\nhooksPath = .husky/_", ".husky/_/h": ""}, protected: ".husky"},
		"includes that form a cycle":             {tree: map[string]string{".git/config": "[include]\npath = ../more", "more": "[include]\npath = .git/config"}, protected: "more"},
		"a work tree elsewhere":                  {tree: map[string]string{".git/config": "[core]\nworktree = ../far", "far/.git": "junk"}, protected: "far/.mcp.json"},
		"a broken configuration":                 {tree: map[string]string{".git/config": "[core\nhooksPath = x"}, protected: ".git/hooks", refusal: "cannot be parsed"},
	} {
		root, err := filepath.EvalSymlinks(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		for path, text := range c.tree {
			path = filepath.Join(root, path)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		found, err := autorun.Find([]string{root})
		if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: the error is %v, want %q", name, err, c.refusal)
		}
		if !slices.ContainsFunc(found, func(f autorun.File) bool { return f.Path == filepath.Join(root, c.protected) }) {
			t.Errorf("%s: %s is not among %v", name, c.protected, found)
		}
	}
}
