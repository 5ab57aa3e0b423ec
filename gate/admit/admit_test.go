package admit_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"touba/flow/appa"
	"touba/gate/admit"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/supplychain"
	"touba/trace"
)

const (
	emptyPolicy   = "[policy]\nversion = 2\n"
	emptyManifest = `{"manifest_version": "touba-manifest-v1"}`
)

// tree writes files into a new folder, makes that the current one, and returns its real path.
func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	t.Chdir(dir)
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		check(t, os.WriteFile(name, []byte(text), 0o644))
	}
	return dir
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect admits a project, and wants this first code, or no error for "".
func expect(t *testing.T, want diag.Code, o admit.Options) *admit.Project {
	t.Helper()
	p, err := admit.Admit(t.Context(), o)
	t.Cleanup(p.Close)
	var got diag.Code
	if err != nil {
		got = diag.From(err, "").Code
	}
	if got != want {
		t.Fatalf("got %v, want the code %q", err, want)
	}
	return p
}

func TestFindProject(t *testing.T) {
	for _, c := range []struct {
		name, working, state, include string
		others                        []string
		want                          string
	}{
		{name: "a named working folder", working: ".", want: "."},
		{name: "outside the working folder", working: "other", others: []string{"other/touba.lock.json"}, want: "a/b"},
		{name: "a lock below the working folder", working: ".", others: []string{"a/touba.lock.json"}, want: "a"},
		{name: "a lock that has been deleted", working: ".", others: []string{"a/.touba/locked"}, want: "a"},
		{name: "the outer of two locks", working: ".", others: []string{"touba.lock.json", "a/b/touba.lock.json"}, want: "."},
		{name: "no working folder and no project's files", want: "a/b"},
		{name: "no working folder, and a manifest", others: []string{"a/touba.manifest.json"}, want: "a"},
		{name: "no working folder, and secrets", others: []string{"touba.secrets.json"}, want: "."},
		{name: "no working folder, and the state", state: ".touba", want: "."},
		{name: "a lock above a nearer manifest", others: []string{"touba.lock.json", "a/b/touba.manifest.json"}, want: "."},
		{name: "an include above the policy", include: "../shared.toml", want: "a"},
		{name: "an include above a lock", include: "../shared.toml", others: []string{"a/b/touba.lock.json"}, want: "a/b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := map[string]string{"a/b/appa.toml": emptyPolicy, "a/shared.toml": emptyPolicy}
			if c.include != "" {
				files["a/b/appa.toml"] = "include = [\"" + c.include + "\"]\n" + emptyPolicy
			}
			for _, name := range c.others {
				files[name] = ""
			}
			dir := tree(t, files)
			link := filepath.Join(t.TempDir(), "link")
			check(t, os.Symlink(dir, link))
			for _, path := range []string{"a/b/appa.toml", link + "/a/b/appa.toml"} {
				l := must(admit.FindProject(manifest.Layout{Dir: c.working}, must(appa.Load(path, nil)), c.state))
				if want := filepath.Join(dir, c.want); l.Dir != want {
					t.Errorf("%s belongs to %s, want %s", path, l.Dir, want)
				}
			}
		})
	}
}

func TestOnlyThoseWhoActNeedTheLock(t *testing.T) {
	tree(t, map[string]string{"appa.toml": emptyPolicy, "touba.manifest.json": emptyManifest})
	must(supplychain.Create(must(manifest.Layout{}.Resolve()), supplychain.CreateOptions{}))
	if p := expect(t, "", admit.Options{Purpose: admit.Guard, Policy: must(appa.Load("appa.toml", nil))}); p.DescribeLock().State != "enforced" {
		t.Errorf("the lock is %s", p.DescribeLock().State)
	}

	check(t, os.WriteFile("appa.toml", []byte(emptyPolicy+"# edited\n"), 0o644))
	edited := must(appa.Load("appa.toml", nil))
	if p := expect(t, errcode.PolicyChanged, admit.Options{Purpose: admit.Guard, Policy: edited}); p.Stage != "supply_chain" || p.Lock != nil {
		t.Errorf("refused at %s, with the lock %v", p.Stage, p.Lock)
	}
	for _, purpose := range []admit.Purpose{admit.Replay, admit.Describe, admit.Survey} {
		expect(t, "", admit.Options{Purpose: purpose, Policy: edited})
	}
}

func TestAProjectThatCannotBeUsed(t *testing.T) {
	tree(t, map[string]string{"appa.toml": emptyPolicy, ".touba": "a file"})
	policy := must(appa.Load("appa.toml", nil))
	expect(t, errcode.ProjectInvalid, admit.Options{Purpose: admit.Run, Layout: manifest.Layout{Dir: "absent"}})
	expect(t, errcode.AirUnreadable, admit.Options{Purpose: admit.Run})
	expect(t, errcode.McpServerUnknown, admit.Options{Purpose: admit.Gateway, Policy: policy})
	expect(t, errcode.TraceStoreUnavailable, admit.Options{Purpose: admit.Guard, Policy: policy, State: "appa.toml/below/state"})

	p := expect(t, "", admit.Options{Purpose: admit.Guard, Policy: policy, State: "elsewhere"})
	_, err := admit.KillSwitch(p.Layout)
	if err == nil || !strings.Contains(err.Error(), string(errcode.ProjectStateUnavailable)) || !admit.KillSwitchOn(p.Layout) {
		t.Errorf("a switch that cannot be read gives %v, and must count as on", err)
	}
	check(t, os.Remove(".touba"))
	if admit.KillSwitchOn(p.Layout) {
		t.Error("the switch is on in a project that has no state")
	}
}

func TestALockAboveThePolicyAppliesWhereverAGuardStarts(t *testing.T) {
	dir := tree(t, map[string]string{"p/pol/appa.toml": emptyPolicy, "p/loose/appa.toml": emptyPolicy, "p/touba.manifest.json": emptyManifest, "other/.keep": ""})
	must(supplychain.Create(must(manifest.Layout{Dir: "p", Policy: "pol/appa.toml"}.Resolve()), supplychain.CreateOptions{}))
	guard := func(working, folder string) admit.Options {
		return admit.Options{Purpose: admit.Guard, Layout: manifest.Layout{Dir: working}, Policy: must(appa.Load(filepath.Join(dir, folder, "appa.toml"), nil))}
	}
	expectEverywhere := func(want diag.Code) {
		t.Helper()
		for _, working := range []string{"", ".", "p", "p/pol", "other"} {
			if p := expect(t, want, guard(working, "p/pol")); p.Layout.Dir != dir+"/p" {
				t.Errorf("from %q the project is %s", working, p.Layout.Dir)
			}
		}
	}
	expectEverywhere("")
	if p := expect(t, "", guard("other", "p/loose")); p.Layout.Dir != dir+"/p/loose" {
		t.Errorf("a policy that the lock does not pin belongs to %s", p.Layout.Dir)
	}

	// A store beside the policy may hold its labels, even if the project has a store too.
	for _, state := range []string{"p/pol/.touba", "p/.touba"} {
		check(t, must(trace.Open(state)).Close())
		o := guard("other", "p/pol")
		expect(t, errcode.ArgumentsInvalid, o)
		o.State = state
		expect(t, "", o)
	}
	check(t, os.RemoveAll("p/pol/.touba"))

	check(t, os.WriteFile("p/pol/appa.toml", []byte(emptyPolicy+"# edited\n"), 0o644))
	expectEverywhere(errcode.PolicyChanged)
	check(t, os.Remove("p/touba.lock.json"))
	expectEverywhere(errcode.SupplyChainLockMissing)

	// Any account may have put a lock in a folder such as /tmp.
	check(t, os.Chmod("p", 0o777|os.ModeSticky))
	expect(t, "", guard("other", "p/pol"))
}

func TestAGuardKeepsItsStateAndTokenOutOfCode(t *testing.T) {
	tree(t, map[string]string{"appa.toml": emptyPolicy, "server/s.py": "", "touba.manifest.json": `{"manifest_version": "touba-manifest-v1",
		"mcp_servers": {"s": {"command": "python3", "args": ["server/s.py"], "grants": []}}}`})
	check(t, os.Symlink("server", "link"))
	policy := must(appa.Load("appa.toml", nil))
	expect(t, errcode.McpStateExposed, admit.Options{Purpose: admit.Gateway, Policy: policy, State: "link/state"})
	expect(t, errcode.McpStateExposed, admit.Options{Purpose: admit.Gateway, Policy: policy, TokenFile: "server/token"})
	expect(t, "", admit.Options{Purpose: admit.Gateway, Policy: policy, State: "server-state", TokenFile: "token"})
}

func TestAnAgentMayNotWriteTheCodeOfAPolicysCommands(t *testing.T) {
	tree(t, map[string]string{"plain.toml": emptyPolicy, "command.toml": emptyPolicy + "annotator = [{ name = 'a' }]\n[externals]\nannotators.a.command = ['true']\n"})
	l := must(manifest.Layout{}.Resolve())
	for name, want := range map[string]bool{"plain.toml": false, "command.toml": true} {
		if got := slices.Contains(admit.PolicyFiles(l, must(admit.LoadPolicy(l, name))), l.Dir); got != want {
			t.Errorf("with %s, the whole project is protected: %t", name, got)
		}
	}
}
