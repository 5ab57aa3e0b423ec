package claude

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPlaceholderIsNotTakenForNewSettings(t *testing.T) {
	p := &launchPaths{writable: []string{t.TempDir()}}
	dir := filepath.Join(p.writable[0], "repository", ".claude")
	for _, step := range []struct {
		name    string
		change  func() error
		refused bool
	}{
		{"an empty folder", func() error { return os.MkdirAll(dir, 0o755) }, false},
		{"a folder with a file", func() error { return os.WriteFile(filepath.Join(dir, "settings.json"), nil, 0o644) }, true},
		{"no folder", func() error { return os.RemoveAll(dir) }, false},
		{"a link to an empty folder", func() error { return os.Symlink(t.TempDir(), dir) }, true},
	} {
		if err := step.change(); err != nil {
			t.Fatal(err)
		}
		if err := p.checkConfig(); (err != nil) != step.refused {
			t.Errorf("with %s, the check gives %v", step.name, err)
		}
	}
}
