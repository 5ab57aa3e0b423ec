package interp_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"touba/air"
	"touba/internal/testbin"
)

// This file puts the same properties to the real binary, with its gate, sandbox and trace.

// binarySamples is the number of programs for each property.
const binarySamples = 4

// promising calls check, with the real binary, on the first programs for which a run in this process has a case of the wanted kind.
func promising(t *testing.T, s shape, kind string, check func(sample, runFunc, tally)) tally {
	t.Helper()
	testbin.NeedSandbox(t)
	testbin.NeedProgram(t, "/usr/bin/python3")
	counts := tally{}
	for seed, found := uint64(0), 0; found < binarySamples && seed < 1000; seed++ {
		candidate, trial := newSample(t, seed, s), tally{}
		if check(candidate, runInProcess, trial); trial[kind] > 0 {
			check(candidate, runBinary, counts)
			found++
		}
	}
	return counts
}

func TestProvedCallsInTheBinary(t *testing.T) {
	promising(t, shape{sanitizers: true, overlap: true}, "refused, checked at run time", func(s sample, run runFunc, counts tally) {
		checkVerdicts(t, s, run, world{Seed: s.seed, Hides: true}, counts)
	}).atLeast(t, 1, "passed, proved", "refused, checked at run time")
}

func TestNonInterferenceInTheBinary(t *testing.T) {
	promising(t, shape{}, "both", func(s sample, run runFunc, counts tally) {
		checkNonInterference(t, s, run, world{Seed: s.seed, Hides: true}, "b", counts)
	}).atLeast(t, 1, "both")
}

func TestRandomModelInTheBinary(t *testing.T) {
	promising(t, shape{agent: true, overlap: true}, "model's calls refused", func(s sample, run runFunc, counts tally) {
		checkPlanted(t, s, run, world{Seed: s.seed, Hides: true}, counts)
	}).atLeast(t, 1, "planted values delivered", "model's calls refused")
}

type object = map[string]any

func manifestOf(program *air.Program) object {
	bindings := object{}
	for _, c := range program.Callables {
		if c.Ref.Kind() != air.KindTool {
			continue
		}
		binding := object{
			"handler": object{"kind": "process", "command": "/usr/bin/python3", "args": []string{"world/world.py"}},
			"grants":  append([]air.Capability{}, c.Requires...), "memories": append([]air.MemoryAccess{}, c.Memories...),
		}
		// Each memory has a folder of its own, since tools that share files must have matching contracts.
		var stores []string
		for _, memory := range c.Memories {
			stores = append(stores, memory.Ref.Name())
		}
		if c.SendsBy() != "" {
			binding["sandbox"] = object{"write_paths": append(stores, "out")}
		} else if c.FetchesBy() != "" {
			binding["sandbox"] = object{"read_paths": stores}
		}
		bindings[string(c.Ref)] = binding
	}
	return object{
		"manifest_version": "touba-manifest-v1", "bindings": bindings, "audiences": object{"@team": team},
		"provider": object{"kind": "process", "command": "/usr/bin/python3", "args": []string{"world/world.py"}},
	}
}

func mustJSON(t *testing.T, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func writeProject(t *testing.T, s sample, w world) string {
	t.Helper()
	uses := map[air.Ref][]string{}
	if agent := s.program.Callable("agent:m/Clerk"); agent != nil {
		for _, ref := range agent.Uses {
			for _, p := range s.program.Callable(ref).Takes {
				uses[ref] = append(uses[ref], p.Name)
			}
		}
	}
	compiled, err := s.program.Marshal()
	script, unread := os.ReadFile("testdata/world.py")
	dir := t.TempDir()
	for name, data := range map[string][]byte{
		"touba.air.json": compiled, "touba.manifest.json": mustJSON(t, manifestOf(s.program)), "out/delivered": nil, "world/world.py": script,
		"Vault/store": nil, "Board/store": nil,
		"world/world.json": mustJSON(t, object{"seed": w.Seed, "changed": w.Changed, "hides": w.Hides, "uses": uses}),
	} {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
	}
	if err = errors.Join(err, unread); err != nil {
		t.Fatal(err)
	}
	return dir
}

func runBinary(t *testing.T, s sample, w world) (got outcome) {
	t.Helper()
	dir := writeProject(t, s, w)
	touba := func(into any, args ...string) {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(t.Context(), testbin.Touba(t), args...)
		cmd.Dir, cmd.Stderr = dir, &stderr
		stdout, err := cmd.Output()
		if problem := json.Unmarshal(stdout, into); problem != nil {
			t.Fatalf("touba %v: %v, %v\n%s", args, err, problem, &stderr)
		}
	}
	var end struct{ Reason string }
	touba(&end, "run", "--entry", "Main", "--inputs-json", string(mustJSON(t, w.inputs())), "--output", "json", "--max-steps", "2000")
	if got.completed = end.Reason == "completed"; !got.completed && !expectedEnd.MatchString(end.Reason) {
		t.Fatalf("seed %d: the run ends with %s\n%s", s.seed, end.Reason, s.source)
	}

	var recorded struct {
		Events []struct {
			Kind string
			Site struct {
				Owner air.Ref `json:"owner_ref"`
				Node  int     `json:"node_id"`
			} `json:"air_ref"`
			Payload struct {
				Tool air.Ref `json:"tool_ref"`
			}
		}
	}
	touba(&recorded, "trace", "last", "--json")
	for _, e := range recorded.Events {
		site := siteKey{e.Site.Owner, e.Payload.Tool, e.Site.Node}
		// An agent's calls are recorded at the statement that invokes it.
		if caller := s.program.Callable(e.Site.Owner); caller != nil && slices.ContainsFunc(caller.Body, func(stmt *air.Stmt) bool {
			return stmt.Node == e.Site.Node && stmt.Target.Kind() == air.KindAgent
		}) {
			site.caller, site.node = "agent:m/Clerk", 0
		}
		switch e.Kind {
		case "flow_authorized":
			got.passed = append(got.passed, site)
		case "flow_refused":
			got.refused = append(got.refused, site)
		}
	}

	log, err := os.ReadFile(filepath.Join(dir, "out/delivered"))
	for row := range bytes.Lines(log) {
		var d delivery
		err = errors.Join(err, json.Unmarshal(row, &d))
		got.delivered = append(got.delivered, d)
	}
	if err != nil {
		t.Fatal(err)
	}
	return got
}
