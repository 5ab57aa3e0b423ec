package runner_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"touba/air"
	"touba/compiler"
	"touba/internal/value"
	"touba/manifest"
	"touba/runner"
)

// compiled makes a project whose only strategy takes x. It has no handlers, so it can run in this process.
func compiled(t *testing.T, takes, body string, edit func(*air.Callable)) manifest.Layout {
	t.Helper()
	p := &project{TB: t, dir: t.TempDir()}
	source := "module m\n\ntype Box\n    n is Int\n\nstrategy S\n    takes x as " + takes + "\n    do\n        " + strings.ReplaceAll(body, "\n", "\n        ") + "\n"
	program, problems := compiler.Compile([]compiler.Source{{Path: "m.tb", Text: []byte(source)}})
	if program == nil {
		t.Fatal(problems)
	}
	if edit != nil {
		edit(program.Callables[0])
	}
	data, err := program.Marshal()
	p.check(err)
	p.write("touba.air.json", string(data))
	return manifest.Layout{Dir: p.dir}
}

// The runner does not trust the compiler's type check. Each body runs with the type that it was
// compiled for, and fails cleanly after the AIR has been edited to declare another.
func TestAnOperandOfTheWrongTypeFailsTheRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ takes, input, body string }{
		{"Boolean", "true", "give not x"},
		{"Boolean", "true", "give x and true"},
		{"Boolean", "true", "if x\n    give 1"},
		{"Int", "1", "give x + 1"},
		{"Int", "1", "give x < 1"},
		{"Int", "1", "give [1, x]"},
		{"Int", "1", "human.approve\n    with context as \"c\"\n    with timeout_ms as x\n    into verdict"},
		{"Text", `"a"`, `give x ++ "b"`},
		{"Text", `"a"`, "give length(x)"},
		{"Text", `"a"`, `give contains(x, "a")`},
		{"Text", `"a"`, "show\n    with message as x"},
		{"List of Int", "[1]", "give sum(x)"},
		{"List of Int", "[1]", "give sort(x)"},
		{"List of Int", "[1]", "give concat(x, [1])"},
		{"List of Int", "[1]", "for n in x\n    give n"},
		{"List of Text", `["a"]`, `give join(x, "")`},
		{"Box", `{"n": 1}`, "give x.n"},
	} {
		t.Run(c.body, func(t *testing.T) {
			good := runner.Run(t.Context(), runner.Options{Layout: compiled(t, c.takes, c.body, nil), Inputs: []byte(`{"x": ` + c.input + `}`)})
			if good.Status == runner.Failure {
				t.Errorf("as compiled, it fails: %v", good.Problems)
			}
			edited := compiled(t, c.takes, c.body, func(s *air.Callable) { s.Takes[0].Type = value.TypeDate })
			if bad := runner.Run(t.Context(), runner.Options{Layout: edited, Inputs: []byte(`{"x": "2024-02-29"}`)}); bad.Reason != "RuntimeFailure" {
				t.Errorf("with a Date, it ends with %s: %v", bad.Reason, bad.Problems)
			}
		})
	}
}

func TestInvalidOptionsStartNoRun(t *testing.T) {
	t.Parallel()
	layout := compiled(t, "Text", "give x", nil)
	for _, c := range []struct {
		options runner.Options
		want    string
	}{
		{runner.Options{MaxCallDepth: 2000, Limits: air.Limits{air.MaxToolCalls: 0}}, "completed"},
		{runner.Options{MaxCallDepth: 2001}, "ArgumentsInvalid"},
		{runner.Options{MaxLoopIterations: -1}, "ArgumentsInvalid"},
		{runner.Options{Timeout: -1}, "ArgumentsInvalid"},
		{runner.Options{Limits: air.Limits{"max_step": 5}}, "ArgumentsInvalid"},
		{runner.Options{Limits: air.Limits{air.MaxSteps: 0}}, "ArgumentsInvalid"},
	} {
		c.options.Layout, c.options.TextInputs = layout, map[string]string{"x": "a"}
		if r := runner.Run(t.Context(), c.options); r.Reason != c.want || (r.RunID != "") != (c.want == "completed") {
			t.Errorf("%+v ends with %s as the run %q", c.options, r.Reason, r.RunID)
		}
	}
}

func TestARunEndsWithItsCallersContext(t *testing.T) {
	t.Parallel()
	o := runner.Options{Layout: compiled(t, "Text", "give x", nil), TextInputs: map[string]string{"x": "a"}}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, release := context.WithDeadline(t.Context(), time.Unix(0, 0))
	defer release()
	for want, ctx := range map[string]context.Context{"completed": t.Context(), "cancelled": cancelled, "timeout": expired} {
		if r := runner.Run(ctx, o); !strings.Contains(r.Reason, want) || (r.Value != nil) != (want == "completed") {
			t.Errorf("it ends with %s and the value %s, want %s", r.Reason, r.Value, want)
		}
	}
}

func TestAFolderThatIsNoProjectGetsNoStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := runner.Run(t.Context(), runner.Options{Layout: manifest.Layout{Dir: dir}})
	if left, _ := os.ReadDir(dir); r.Status != runner.Failure || len(left) > 0 {
		t.Errorf("it ends with %s, and leaves %v", r.Reason, left)
	}
}

func TestARefusedResumeLeavesTheRequestOpen(t *testing.T) {
	t.Parallel()
	layout := compiled(t, "Text", "human.approve\n    with context as x\n    into verdict", nil)
	run := runner.Run(t.Context(), runner.Options{Layout: layout, TextInputs: map[string]string{"x": "a"}, Trust: runner.Trust{Unlocked: true}}).RunID
	var reviewed runner.Trust
	reviewed.Demands.Review = true
	for _, c := range []struct {
		decision runner.Decision
		trust    runner.Trust
		want     string
	}{
		{decision: runner.Decision{}, want: "not exactly one"},
		{decision: runner.Decision{Approve: true, Reject: true}, want: "not exactly one"},
		{decision: runner.Decision{Answer: new("approved")}, want: "the request is for an approval"},
		{decision: runner.Decision{Approve: true, Comment: "\xff"}, want: "not UTF-8"},
		{decision: runner.Decision{Approve: true, Comment: strings.Repeat("é", 4097)}, want: "too long"},
		{decision: runner.Decision{Approve: true}, trust: reviewed, want: "never checked against a lock"},
	} {
		r := runner.Resume(t.Context(), runner.ResumeOptions{Layout: layout, Run: run, Decision: &c.decision, Trust: c.trust})
		if !r.Resumable || len(r.Problems) != 1 || !strings.Contains(r.Problems[0].Message, c.want) {
			t.Fatalf("it ends with %s and %v, want %q", r.Reason, r.Problems, c.want)
		}
	}
	valid := &runner.Decision{Approve: true, Comment: strings.Repeat("é", 4096)}
	if r := runner.Resume(t.Context(), runner.ResumeOptions{Layout: layout, Run: run, Decision: valid}); r.Status != runner.Success {
		t.Errorf("a valid decision ends with %s: %v", r.Reason, r.Problems)
	}
}

func TestAnAgentSanitizesOnlyFromItsDeclaredRank(t *testing.T) {
	p := newProject(t)
	p.check(os.RemoveAll(p.path("src")))
	p.check(os.Mkdir(p.path("src"), 0o755))
	p.write("src/m.tb", `module m

agent Judge
    responsibility "Say whether to pay."
    takes plan as Text
    gives Boolean
    callable_by strategy S
    flow
        sanitizes trust from suspicious to trusted

strategy S
    takes plan as Text
    gives Boolean
    uses Judge
    flow
        input plan trust suspicious
    do
        Judge
            with plan as plan
            into pay
        give pay
`)
	p.write("touba.manifest.json", `{"manifest_version": "touba-manifest-v1",
		"provider": {"kind": "process", "command": "/usr/bin/python3", "args": ["provider/scripted.py"]}}`)
	const plan = `plan=[{"action": "answer_directly", "result": true}]`
	p.same("the answer", p.begin("run", "--input", plan).ends(0, "completed").Result, true)

	p.check(os.RemoveAll(p.path("src")))
	p.edit("touba.air.json", `"from":"suspicious"`, `"from":"trusted"`)
	p.says(p.begin("run", "--input", plan).ends(1, "FlowViolation").printed, "the answer of Judge")
}
