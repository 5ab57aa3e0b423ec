package guard_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"touba/flow"
	"touba/flow/appa"
	"touba/guard"
	"touba/internal/testbin"
	"touba/supplychain"
)

const (
	strictPolicy = "[policy]\nversion = 2\n[[policy.tool]]\nname = \"mcp/a/read\"\n"
	widerPolicy  = strictPolicy + "[[policy.tool]]\nname = \"mcp/a/write\"\n"
)

// An embedder is a Go program in a project's folder, beside an operator who uses the command line.
type embedder struct{ *testing.T }

func newEmbedder(t *testing.T, policy string) embedder {
	t.Setenv("TOUBA_SANDBOX_LAUNCHER", testbin.Launcher(t))
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	e := embedder{t}
	e.write("appa.toml", policy)
	return e
}

func (e embedder) write(name, text string) {
	e.Helper()
	_ = os.MkdirAll(filepath.Dir(name), 0o755) // Writing the file reports a failure.
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		e.Fatal(err)
	}
}

func (e embedder) touba(args string) string {
	e.Helper()
	out, err := exec.Command(testbin.Touba(e), strings.Fields(args)...).CombinedOutput()
	if err != nil {
		e.Fatalf("touba %s: %v\n%s", args, err, out)
	}
	return string(out)
}

func (embedder) policy() guard.Policy { return guard.Policy{Config: must(appa.Load("appa.toml", nil))} }

func (e embedder) open(options guard.Options) *guard.Guard {
	e.Helper()
	g, err := guard.Open(e.policy(), options)
	if err != nil {
		e.Fatal(err)
	}
	e.Cleanup(func() { g.Close() })
	return g
}

func (e embedder) refused(p guard.Policy, options guard.Options, code string) {
	e.Helper()
	g, err := guard.Open(p, options)
	if err == nil {
		g.Close()
	}
	contains(e, fmt.Sprint(err), code)
}

// propose returns "allowed", "blocked" or the refusal.
func (e embedder) propose(g *guard.Guard, session, tool string) string {
	decision, err := g.Trajectory(session).Propose(e.Context(), flow.Call{Tool: tool})
	switch {
	case err != nil:
		return err.Error()
	case decision.Block != nil:
		return "blocked"
	}
	return "allowed"
}

func TestAnEmbedderIsHeldToTheLock(t *testing.T) {
	e := newEmbedder(t, strictPolicy)
	e.refused(guard.Policy{}, guard.Options{}, "GuardFailed")
	e.touba("lock create")
	contains(t, e.propose(e.open(guard.Options{State: ".touba"}), "a", "mcp/a/read"), "allowed")
	contains(t, e.touba("trace last"), "lock=enforced")

	e.write("appa.toml", widerPolicy)
	wider := e.policy()
	e.refused(wider, guard.Options{State: t.TempDir()}, "PolicyChanged")
	contains(t, e.propose(e.open(guard.Options{Unlocked: true}), "b", "mcp/a/write"), "allowed")
	contains(t, e.touba("trace last"), "lock=unlocked")

	// The files match the lock again, and the policy in memory still does not.
	e.write("appa.toml", strictPolicy)
	e.refused(wider, guard.Options{}, "PolicyChanged")

	// A service that starts in another folder meets the same lock.
	e.write("appa.toml", widerPolicy)
	project := must(os.Getwd())
	for _, dir := range []string{filepath.Dir(project), t.TempDir()} {
		t.Chdir(dir)
		e.refused(wider, guard.Options{State: t.TempDir()}, "PolicyChanged")
	}
}

func TestAReloadIsHeldToTheLock(t *testing.T) {
	e := newEmbedder(t, strictPolicy)
	e.touba("lock create")
	g := e.open(guard.Options{})
	e.write("appa.toml", widerPolicy)
	contains(t, fmt.Sprint(g.Reload(e.policy())), "PolicyChanged")
	contains(t, fmt.Sprint(g.Reload(load(t, widerPolicy))), "SupplyChainLockMissing")
	e.touba("lock remove")
	contains(t, fmt.Sprint(g.Reload(e.policy())), "SupplyChainLockMissing")
	contains(t, e.propose(g, "a", "mcp/a/write"), "!allowed")

	e.touba("lock create")
	if err := g.Reload(e.policy()); err != nil {
		t.Fatal(err)
	}
	contains(t, e.propose(g, "a", "mcp/a/write"), "allowed")
}

func TestAnEmbedderMakesDemands(t *testing.T) {
	e := newEmbedder(t, strictPolicy)
	prod := guard.Options{Demands: supplychain.Demands{Production: true, Signer: supplychain.Signer{Key: "touba.lock.pub"}}}
	e.touba("lock keygen")
	e.refused(e.policy(), prod, "HardenedSupplyChainEvidenceRequired")
	e.touba("lock create")
	e.refused(e.policy(), prod, "SupplyChainReviewNotApproved")
	e.touba("lock review --approve")
	e.refused(e.policy(), prod, "SupplyChainSignatureMissing")
	e.touba("lock sign --key .touba/lock.key")
	e.refused(e.policy(), guard.Options{Unlocked: true, Demands: prod.Demands}, "HardenedSupplyChainEvidenceRequired")
	contains(t, e.propose(e.open(prod), "a", "mcp/a/read"), "allowed")
	contains(t, e.touba("trace last"), "profile=prod", "lock_signature=checked")
}

func TestAnEmbedderObeysTheKillSwitch(t *testing.T) {
	e := newEmbedder(t, strictPolicy)
	g := e.open(guard.Options{State: ".touba", KillSwitch: func() bool { return false }})
	e.touba("kill-switch on")
	contains(t, e.propose(g, "a", "mcp/a/read"), "GuardKillSwitchOn")
	if err := g.Reload(load(t, strictPolicy)); err != nil {
		t.Fatal(err)
	}
	contains(t, e.propose(g, "a", "mcp/a/read"), "GuardKillSwitchOn")
	e.touba("kill-switch off")
	contains(t, e.propose(g, "a", "mcp/a/read"), "allowed")
}

func TestAnEmbeddersCommandRunsFromASnapshotInTheSandbox(t *testing.T) {
	testbin.NeedSandbox(t)
	testbin.NeedProgram(t, "python3")
	e := newEmbedder(t, `[policy]
version = 2
[[policy.tool]]
name = "*"
annotator = "rater"
[[policy.annotator]]
name = "rater"
[externals]
timeout_ms = 60000
[externals.annotators.rater]
command = ["python3", "rater/rate.py"]
`)
	// The command answers only if it cannot see a file that nothing grants it.
	e.write("private/notes.txt", "private")
	e.write("rater/rate.py", fmt.Sprintf(`import os
assert not os.path.exists(%q)
print('{"version":1,"answer":{"delta":{},"requires":{"history":[],"attention":[]},"emits":[]}}')
`, must(filepath.Abs("private/notes.txt"))))
	e.touba("lock create")
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	g := e.open(guard.Options{})
	if err := g.Reload(e.policy()); err != nil {
		t.Fatal(err)
	}

	e.write("rater/rate.py", "raise SystemExit(1)\n")
	contains(t, e.propose(g, "a", "mcp/a/read"), "allowed")
	contains(t, fmt.Sprint(g.Reload(e.policy())), "HandlerChanged")

	// Each admitted policy releases its copy of the code: one that is replaced, one that is refused, and the last.
	unlocked := e.open(guard.Options{Unlocked: true})
	contains(t, e.propose(unlocked, "b", "mcp/a/read"), "!allowed")
	e.write("appa.toml", strings.Replace(string(must(os.ReadFile("appa.toml"))), "version = 2", "version = 2\ntrust_chain = [\"low\", \"high\"]", 1))
	contains(t, fmt.Sprint(unlocked.Reload(e.policy())), "GuardReloadRefused")
	g.Close()
	unlocked.Close()
	if left := must(filepath.Glob(temporary + "/touba-replay-*")); len(left) > 0 {
		t.Errorf("these were not released: %q", left)
	}
}
