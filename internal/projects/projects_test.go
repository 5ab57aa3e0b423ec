package projects

import (
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"
)

func TestVersion1Opens(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	if err := os.CopyFS(Dir(), os.DirFS("../../conformance/formats/projects-v1")); err != nil {
		t.Fatal(err)
	}
	want := list{version, map[string]Project{
		"/srv/desk": {[]string{"/srv/desk/touba.secrets.json"}, []string{"/etc/desk/keys.env"}, 1798758000000000000},
	}, []string{"/srv/work/site"}}
	if got, err := read(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the sample reads as %v, %v", got, err)
	}
}

func TestConcurrentWritersLoseNothingAndPrune(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	remember := func(dir string, private ...string) {
		if err := Remember(dir, Project{Private: private}); err != nil {
			t.Error(err)
		}
	}
	var dirs []string
	var writers sync.WaitGroup
	for range 20 {
		dir := t.TempDir()
		dirs = append(dirs, dir)
		writers.Go(func() { remember(dir) })
	}
	writers.Wait()
	if err := os.Remove(dirs[0]); err != nil {
		t.Fatal(err)
	}
	remember(dirs[1], dirs[2])
	remember(dirs[1], dirs[3])
	known, err := Known()
	if _, kept := known[dirs[0]]; err != nil || kept || len(known) != 19 || !slices.Equal(known[dirs[1]].Private, dirs[2:4]) {
		t.Errorf("the list is %v, %v", known, err)
	}
}
