package manifest_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/sandbox"
)

func policyOf(t *testing.T, l *manifest.Layout, keys string, requires ...air.Capability) (sandbox.Policy, error) {
	t.Helper()
	return must(must(load(l, keys)).Policies(nil)).For(t.Context(), tool, requires, l.Dir)
}

// opened describes all that a policy lets a process reach.
func opened(l *manifest.Layout, p sandbox.Policy) string {
	var parts []string
	add := func(what string, present bool, value any) {
		if present {
			parts = append(parts, fmt.Sprint(what, "=", value))
		}
	}
	add("read", len(p.Read) > 0, names(l, p.Read))
	add("write", len(p.Write) > 0, names(l, p.Write))
	add("sockets", len(p.Sockets) > 0, names(l, p.Sockets))
	add("hosts", len(p.Hosts) > 0, p.Hosts)
	add("forwards", len(p.Forwards) > 0, len(p.Forwards))
	add("process", p.Process, true)
	add("unconfined", p.Unconfined, true)
	return strings.Join(parts, " ")
}

func TestAGrantOpensOnlyItsOwnListAndOnlyIfRequired(t *testing.T) {
	l := newProject(t, map[string]string{"handlers/work.sh": ""})
	keys := binding(`"grants": ["filesystem_read", "filesystem_write", "network", "network_local", "process", "secret_read", "memory_read", "memory_write"],
		"sandbox": {"read_paths": ["in"], "write_paths": ["out"], "local_sockets": ["db.sock"], "hosts": ["example.com:443"], "forwards": {"2525": "example.com:25"}}`)
	const network = "hosts=[example.com:443] forwards=1"
	for requires, want := range map[air.Capability]string{
		air.SecretRead: "", air.FilesystemRead: "read=in", air.FilesystemWrite: "write=out", air.NetworkLocal: "sockets=db.sock",
		air.Network: network, air.ExternalAPI: network, air.Process: "process=true",
		air.MemoryRead: "read=in " + network, air.MemoryWrite: "write=out " + network,
	} {
		if got := opened(l, must(policyOf(t, l, keys, requires))); got != want {
			t.Errorf("%s opens %q, want %q", requires, got, want)
		}
		if got := opened(l, must(policyOf(t, l, binding(`"grants": []`), requires))); got != "" {
			t.Errorf("%s with no grant opens %q", requires, got)
		}
	}
}

func TestDefaultsOfTheSandbox(t *testing.T) {
	l := newProject(t, map[string]string{"handlers/work.sh": ""})
	for settings, want := range map[string]string{``: fmt.Sprint("hosts=", sandbox.PublicWeb()), `"hosts": []`: "", `"required": false`: "unconfined=true"} {
		if got := opened(l, must(policyOf(t, l, binding(`"grants": ["network"], "sandbox": {`+settings+`}`), air.Network))); got != want {
			t.Errorf("{%s} opens %q, want %q", settings, got, want)
		}
	}
}

func TestPolicyRefusals(t *testing.T) {
	l := newProject(t, map[string]string{"handlers/work.sh": "", "handlers/odd": "#!/no/such/interpreter\n", "away.sh": "-> /bin/sh", ".venv/pyvenv.cfg": ""})
	for keys, want := range map[string]diag.Code{
		binding(`"grants": []`): "",
		binding(`"grants": [], "sandbox": {"read_paths": ["in"]}`):          errcode.HandlerSandboxGrantMissing,
		binding(`"grants": [], "sandbox": {"write_paths": ["out"]}`):        errcode.HandlerSandboxGrantMissing,
		binding(`"grants": [], "sandbox": {"hosts": ["example.com:1"]}`):    errcode.HandlerSandboxGrantMissing,
		binding(`"grants": [], "sandbox": {"code_paths": [".."]}`):          errcode.HandlerPathInvalid,
		bindingTo(`"command": "sh", "args": ["absent.sh"]`, `"grants": []`): errcode.HandlerMissing,
		bindingTo(`"command": "sh", "args": ["away.sh"]`, `"grants": []`):   errcode.HandlerPathInvalid,
		bindingTo(`"command": "sh", "cwd": "absent"`, `"grants": []`):       errcode.HandlerMissing,
		bindingTo(`"command": "sh", "venv": ".venv"`, `"grants": []`):       errcode.ToolHandlerProcessError,
		bindingTo(`"command": "handlers/odd"`, `"grants": []`):              errcode.ToolHandlerProcessError,
		bindingTo(`"command": "no-such-command"`, `"grants": []`):           errcode.ToolHandlerProcessError,
	} {
		if _, err := policyOf(t, l, keys); codeOf(err) != want {
			t.Errorf("%s gives %v, want %q", keys, err, want)
		}
	}
}

func TestAWriterCannotReachTheProjectsOwnFiles(t *testing.T) {
	l := newProject(t, map[string]string{"handlers/work.sh": ""})
	p := must(policyOf(t, l, binding(`"grants": ["filesystem_write"], "sandbox": {"write_paths": ["out"]}`), air.FilesystemWrite))
	protected := strings.Fields(names(l, p.Bounds.Protected))
	for _, want := range []string{"handlers", "src", "appa.toml", "touba.air.json", "touba.manifest.json", "touba.lock.json", "touba.lock.sigstore.json", p.Command} {
		if !slices.Contains(protected, want) {
			t.Errorf("%s is not among %q", want, protected)
		}
	}
}

func TestTheFirstLineOfAScriptNamesItsInterpreter(t *testing.T) {
	for line, want := range map[string][]string{
		"#!/bin/sh -e":                       {"-e"},
		"#!/usr/bin/env sh":                  {},
		`#!/usr/bin/env -S sh -e -c 'a  "b'`: {"-e", "-c", `a  "b`},
	} {
		l := newProject(t, map[string]string{"handlers/work": line + "\n"})
		p := must(policyOf(t, l, bindingTo(`"command": "handlers/work"`, `"grants": []`)))
		if want = append(want, l.Dir+"/handlers/work"); !strings.HasSuffix(p.Command, "sh") || !slices.Equal(p.Args, want) {
			t.Errorf("%s starts as %s %q", line, p.Command, p.Args)
		}
	}
}

func TestAShimMustNameItsInterpreter(t *testing.T) {
	for script, want := range map[string]diag.Code{
		"echo /bin/sh":         "",
		"echo sh":              errcode.ToolHandlerProcessError,
		"echo /bin/sh; exit 1": errcode.ToolHandlerProcessError,
	} {
		l, shims := newProject(t, map[string]string{"handlers/work.py": ""}), t.TempDir()
		write(shims, map[string]string{"python3": "#!/bin/sh\n" + script})
		t.Setenv("PATH", shims)
		if _, err := policyOf(t, l, bindingTo(`"command": "python3", "args": ["handlers/work.py"]`, `"grants": []`)); codeOf(err) != want {
			t.Errorf("%s gives %v, want %q", script, err, want)
		}
	}
}

// Such a program would run outside the sandbox when it is asked for its interpreter.
func TestAShimInTheProjectIsNeverRun(t *testing.T) {
	l := newProject(t, map[string]string{"handlers/work.py": "", "bin/python3": "#!/bin/sh\n: > \"$0.ran\"; echo /bin/sh"})
	t.Setenv("PATH", l.Dir+"/bin")
	_, _ = policyOf(t, l, bindingTo(`"command": "python3", "args": ["handlers/work.py"]`, `"grants": []`)) // The system may have no Python.
	if _, err := os.Stat(l.Dir + "/bin/python3.ran"); err == nil {
		t.Error("it ran")
	}
}
