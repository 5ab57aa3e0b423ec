package runner

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"touba/compiler"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/runner/internal/inbox"
)

const greeting = `module greet

strategy Greet
    takes name as Text
    gives Text
    do
        give name

trigger Daily
    on schedule "every 24h"
    runs strategy Greet
    with name as "NAME"
    limits
        max_runs_per_day as 1
        timeout_ms as 600000
`

// No command can hold a server between its look at the triggers and a run's admission, so this takes the two steps itself.
func TestAnEventStartsUnderNoTriggerOfAnEarlierProgram(t *testing.T) {
	dir := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	build := func(name string) {
		program, problems := compiler.Compile([]compiler.Source{{Path: "greet.tb", Text: []byte(strings.Replace(greeting, "NAME", name, 1))}})
		if program == nil {
			t.Fatal(problems)
		}
		data, err := program.Marshal()
		check(err)
		check(os.WriteFile(filepath.Join(dir, "touba.air.json"), data, 0o644))
	}
	build("old")
	check(os.WriteFile(filepath.Join(dir, "touba.manifest.json"), []byte(`{"manifest_version": "touba-manifest-v1",
		"triggers": {"trigger:greet/Daily": {"enabled": true, "source": {"kind": "schedule"}}}}`), 0o644))
	s := &server{ServeOptions: ServeOptions{Layout: manifest.Layout{Dir: dir}}, runs: t.Context()}
	release, err := s.open()
	check(err)
	defer release()
	start := func(from *setup) *Result {
		return s.runEvent(from, from.triggers[0], inbox.Event{ID: "e1", Run: "run-0123456789ab", Arguments: []byte("{}")})
	}

	stale := s.current()
	build("newer")
	if r := start(stale); r.RunID != "" || r.Reason != string(errcode.ServeUnavailable) {
		t.Errorf("the old trigger ends with %s, and gives %s", r.Reason, r.Value)
	}
	if r := start(s.current()); string(r.Value) != `"newer"` {
		t.Errorf("the new trigger ends with %s, and gives %s", r.Reason, r.Value)
	}
}
