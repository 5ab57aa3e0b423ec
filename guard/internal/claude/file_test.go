package claude

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestATrailShowsALinkThatIsSwappedIn(t *testing.T) {
	work := resolved(t.TempDir())[0]
	dir := filepath.Join(work, "notes")
	file := filepath.Join(dir, "today")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(file, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	way := (&launchPaths{writable: []string{work}}).snapshot(file, file)
	if way.changed() {
		t.Error("nothing has moved yet")
	}
	if err := errors.Join(os.Rename(dir, dir+".old"), os.Symlink(dir+".old", dir)); err != nil {
		t.Fatal(err)
	}
	if !way.changed() {
		t.Error("the link went unnoticed")
	}
}
