package filelabel

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"touba/flow"
	"touba/internal/testbin"
)

var nobody = flow.Only(flow.Readers{})

func logged(int) error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAWatchCoversChangesUntilTheyAreReleased(t *testing.T) {
	store, work := In(t.TempDir()), t.TempDir()
	write := func(name string) {
		path := filepath.Join(work, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(name), 0o600))
	}
	expect := func(when string, want ...string) {
		t.Helper()
		labels, err := store.Load()
		must(t, err)
		for _, name := range []string{"kept", "new", "moved/file", "later"} {
			if _, folder := labels.Of(filepath.Join(work, name)); (folder != "") != slices.Contains(want, name) {
				t.Errorf("%s, %s is recorded under %q", when, name, folder)
			}
		}
	}
	write("kept")
	write("dir/file")
	done, err := store.Watch(work, nobody)
	must(t, err)
	write("new")
	must(t, os.Rename(filepath.Join(work, "dir"), filepath.Join(work, "moved")))
	expect("during the watch", "new", "moved/file")
	if released, watching, err := store.Release(work, logged); err != nil || released != nil || !watching {
		t.Errorf("a release during the watch gave %q, %t, %v", released, watching, err)
	}
	must(t, done())
	write("later")
	expect("after the watch", "new", "moved/file")

	_, _, err = store.Release(t.TempDir(), logged)
	must(t, err)
	expect("after the release of another folder", "new", "moved/file")
	if _, _, err := store.Release(work, func(int) error { return os.ErrClosed }); err == nil {
		t.Error("a release that was not logged succeeded")
	}
	expect("after a release that was not logged", "new", "moved/file")
	released, _, err := store.Release(work, logged)
	if err != nil || len(released) != 2 {
		t.Errorf("the release gave %q, %v", released, err)
	}
	expect("after the release")
}

func TestAFolderThatCannotBeExaminedCountsAsChanged(t *testing.T) {
	store, work := In(t.TempDir()), t.TempDir()
	done, err := store.Watch(work, nobody)
	must(t, err)
	// No account can examine a path this long, whereas root could list a folder that has no permissions.
	deep := strings.Repeat(strings.Repeat("d", 200)+"/", 25)
	root, err := os.OpenRoot(work)
	must(t, err)
	defer root.Close()
	must(t, root.MkdirAll(deep, 0o700))
	must(t, done())
	labels, err := store.Load()
	must(t, err)
	for path, want := range map[string]bool{filepath.Join(work, deep, "file"): true, filepath.Join(work, "file"): false, "/elsewhere": false} {
		if _, folder := labels.Of(path); (folder != "") != want {
			t.Errorf("%.80s is recorded under %q", path, folder)
		}
	}
}

func TestVersionOneOpensAndDamageReleasesNothing(t *testing.T) {
	sample, err := os.ReadFile(filepath.Join(testbin.Root(), "conformance", "formats", "changed-files-v1", "record.json"))
	must(t, err)
	store := In(t.TempDir())
	must(t, os.Mkdir(store.dir, 0o700))
	load := func(record string) (Labels, error) {
		must(t, os.WriteFile(filepath.Join(store.dir, "record.json"), []byte(record), 0o600))
		return store.Load()
	}
	labels, err := load(string(sample))
	must(t, err)
	for path, want := range map[string]bool{"/tmp/shop/notes.txt": true, "/tmp/shop/locked/any": true, "/tmp/shop/other.txt": false} {
		if label, _ := labels.Of(path); label.Audience.IsPublic() == want {
			t.Errorf("%s is restricted: %t", path, !want)
		}
	}
	for record, want := range map[string]string{"": "is damaged", strings.Replace(string(sample), `"version":1`, `"version":2`, 1): "has version 2"} {
		if _, err := load(record); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
