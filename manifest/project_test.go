package manifest_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"touba/air"
	"touba/internal/diag"
	"touba/manifest"
)

const tool air.Ref = "tool:main/Work"

// newProject writes a project under a fresh account. A text that starts with "-> " makes a link.
func newProject(t *testing.T, tree map[string]string) *manifest.Layout {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("TOUBA_SECRET_KEY_FILE", "")
	l := must(manifest.Layout{Dir: t.TempDir()}.Resolve())
	write(l.Dir, tree)
	return l
}

func write(dir string, tree map[string]string) {
	for name, text := range tree {
		path := filepath.Join(dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(0, os.Symlink(target, path))
		} else {
			must(0, os.WriteFile(path, []byte(text), 0o755))
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// load loads a manifest with the given top-level keys.
func load(l *manifest.Layout, keys string) (*manifest.Manifest, error) {
	return manifest.Load(l, []byte(`{"manifest_version": "touba-manifest-v1", `+keys+`}`))
}

// binding returns the top-level key that binds the tool to a shell script, with more keys in the binding.
func binding(keys string) string {
	return bindingTo(`"command": "sh", "args": ["handlers/work.sh"]`, keys)
}

func bindingTo(handler, keys string) string {
	return `"bindings": {"tool:main/Work": {"handler": {"kind": "process", ` + handler + `}, ` + keys + `}}`
}

// codeOf returns the code of an error's first diagnostic, or "" for no error.
func codeOf(err error) diag.Code {
	if err == nil {
		return ""
	}
	return diag.From(err, "no diagnostic").Code
}

// names returns paths relative to the project, sorted and separated by spaces.
func names(l *manifest.Layout, paths []string) string {
	var all []string
	for _, path := range paths {
		all = append(all, l.Name(path))
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), " ")
}
