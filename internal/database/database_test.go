package database

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestMakeDirKeepsOnlyItsOwnFoldersFromGit(t *testing.T) {
	for _, c := range []struct{ name, holds, want string }{
		{".touba", "", "*\n"},
		{".touba", "lock.key", "*\n"},
		{".touba", ".gitignore", "kept"},
		{"volume", "", "*\n"},
		{"work", "notes.txt", ""},
	} {
		dir := filepath.Join(t.TempDir(), c.name)
		err := os.Mkdir(dir, 0o700)
		if c.holds != "" {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, c.holds), []byte("kept"), 0o600))
		}
		if err := errors.Join(err, MakeDir(dir+"/")); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(filepath.Join(dir, ".gitignore")); string(got) != c.want {
			t.Errorf("%s with %q: its .gitignore holds %q, want %q", c.name, c.holds, got, c.want)
		}
	}
}
