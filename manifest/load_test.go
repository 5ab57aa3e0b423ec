package manifest_test

import (
	"slices"
	"strings"
	"testing"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
)

// Each manifest loads with the good text in the place of HERE, and is refused with the bad text there.
func TestEachRefusalBothWays(t *testing.T) {
	inBinding := binding(`"grants": ["network"], HERE`)
	inSandbox := binding(`"grants": ["network"], "sandbox": {HERE}`)
	setting := binding(`"grants": [], "configuration": {"values": {HERE}, "schema": {"schema_version": "touba-handler-configuration-v1", "fields": {
		"size": {"type": "integer", "required": true, "max": 9}, "unit": {"type": "string", "max_bytes": 2}}}}`)
	server := `"mcp_servers": {"files": {"command": "node", "args": ["s.js"], HERE}}`
	serverTool := `"mcp_servers": {"files": {"command": "node", "args": ["s.js"], "grants": ["secret_read"], "secrets": ["KEY"]}},
		"bindings": {"tool:main/Work": {HERE}}`
	const onServer = `"handler": {"kind": "mcp", "server": "files", "tool": "read"}, `
	l := newProject(t, nil)
	for _, c := range []struct {
		template, good, bad string
		code                diag.Code
	}{
		{inBinding, `"timeout_ms": 5`, `"timeout": 5`, errcode.ManifestFieldUnknown},
		{inBinding, `"timeout_ms": 5`, `"timeout_ms": "5"`, errcode.ManifestInvalid},
		{inBinding, `"timeout_ms": 5`, `"timeout_ms": 5, "timeout_ms": 5`, errcode.ManifestInvalid},
		{inBinding, `"effect_contract": {"kind": "none"}`, `"effect_contract": null`, errcode.ToolBindingReviewRequired},
		{inBinding, `"effect_contract": {"kind": "external_write", "retry_mode": "none"}`, `"effect_contract": {"kind": "external_write"}`, errcode.ManifestInvalid},
		{inBinding, `"payload_constraints": {"input": {"n": {"min": 2, "max": 2}}}`, `"payload_constraints": {"input": {"n": {"min": 3, "max": 2}}}`, errcode.ManifestInvalid},
		{inSandbox, `"hosts": ["example.com:443"]`, `"hosts": ["example.com"]`, errcode.ManifestInvalid},
		{inSandbox, `"forwards": {"1024": "example.com:25"}`, `"forwards": {"1023": "example.com:25"}`, errcode.ManifestInvalid},
		{inSandbox, `"forwards": {"2525": "a.example.com:25"}`, `"forwards": {"2525": "*.example.com:25"}`, errcode.ManifestInvalid},
		{inSandbox, `"hosts": [], "private_ranges": ["10.1.0.0/16"]`, `"hosts": [], "private_ranges": ["10.1.2.3/16"]`, errcode.ManifestInvalid},
		{inSandbox, `"hosts": [], "private_ranges": ["10.1.0.0/16"]`, `"private_ranges": ["10.1.0.0/16"]`, errcode.ManifestInvalid},
		{inSandbox, `"required": false`, `"required": false, "hosts": []`, errcode.HandlerSandboxUnsupportedPolicy},
		{inSandbox, `"limits": {"cpu_ms": 1000}`, `"required": false, "limits": {"cpu_ms": 1000}`, errcode.HandlerSandboxUnsupportedPolicy},
		{setting, `"size": 9`, `"size": 10`, errcode.HandlerConfigurationInvalid},
		{setting, `"size": 1`, `"size": 1.5`, errcode.HandlerConfigurationInvalid},
		{setting, `"size": 1`, `"unit": "kg"`, errcode.HandlerConfigurationInvalid},
		{setting, `"size": 1, "unit": "kg"`, `"size": 1, "unit": "lbs"`, errcode.HandlerConfigurationInvalid},
		{setting, `"size": 1`, `"size": 1, "colour": "red"`, errcode.HandlerConfigurationInvalid},
		{`"provider": {"kind": "openai", "secret": "KEY"HERE}`, `, "model": "m"`, ``, errcode.DecisionProviderInvalid},
		{`"provider": {"kind": "openai", "model": "m"HERE}`, `, "secret": "KEY"`, ``, errcode.DecisionProviderInvalid},
		{`"provider": {"kind": "process", "command": "sh"HERE}`, ``, `, "model": "m"`, errcode.DecisionProviderInvalid},
		{`"provider": {"kind": "openai", "model": "m", "secret": "KEY", "base_url": "HERE/v1"}`, `http://127.0.0.1:1`, `http://example.com`, errcode.DecisionProviderInvalid},
		{`"provider": {"kind": "openai", "model": "m", "base_url": "https://HEREexample.com"}`, ``, `me:pw@`, errcode.DecisionProviderInvalid},
		{`"provider": {"kind": "process", "command": "sh", "grants": ["HERE"]}`, `network`, `human_approval`, errcode.ManifestInvalid},
		{`"triggers": {"trigger:main/Daily": {"enabled": true, "source": {"kind": "schedule", "timezone": "HERE"}}}`, `UTC`, `Mars/Olympus`, errcode.ManifestInvalid},
		{server, `"grants": ["secret_read"], "secrets": ["KEY"]`, `"grants": [], "secrets": ["KEY"]`, errcode.SecretReadGrantMissing},
		{server, `"grants": []`, `"grants": [], "sandbox": {"required": false}`, errcode.HandlerSandboxUnsupportedPolicy},
		{strings.Replace(server, "HERE", `"grants": ["filesystem_read"], "sandbox": {"read_paths": ["data"]}, "roots": ["HERE"]`, 1), `data/in`, `other`, errcode.ManifestInvalid},
		{`"mcp_servers": {"HERE": {"command": "node", "grants": []}}`, `files`, `appa`, errcode.ManifestInvalid},
		{serverTool, onServer + `"grants": []`, strings.Replace(onServer, "files", "flies", 1) + `"grants": []`, errcode.McpServerUnknown},
		{serverTool, onServer + `"grants": ["secret_read"]`, onServer + `"grants": ["network"]`, errcode.ToolCapabilityNotGranted},
		{serverTool, onServer + `"grants": [], "secrets": ["KEY"]`, onServer + `"grants": [], "secrets": ["OTHER"]`, errcode.ToolCapabilityNotGranted},
		{serverTool, onServer + `"grants": []`, onServer + `"grants": [], "sandbox": {}`, errcode.ManifestInvalid},
	} {
		if _, err := load(l, strings.Replace(c.template, "HERE", c.good, 1)); err != nil {
			t.Errorf("%s is refused: %v", c.good, err)
		}
		if _, err := load(l, strings.Replace(c.template, "HERE", c.bad, 1)); codeOf(err) != c.code {
			t.Errorf("%s gives %v, want %s", c.bad, err, c.code)
		}
	}
}

func TestAnAbsentManifestGrantsNothingUnlessItWasNamed(t *testing.T) {
	l := newProject(t, nil)
	m := must(manifest.Load(l, must(manifest.ReadFile(l))))
	if _, err := m.Binding(&air.Callable{Ref: tool, Requires: []air.Capability{air.Network}}); codeOf(err) != errcode.ToolBindingManifestMissing {
		t.Errorf("a tool's binding gives %v", err)
	}
	named := must(manifest.Layout{Dir: l.Dir, Manifest: "other.json"}.Resolve())
	if _, err := manifest.ReadFile(named); codeOf(err) != errcode.ManifestInvalid {
		t.Errorf("a named manifest gives %v", err)
	}
}

func TestRequireNamesTheMissingGrant(t *testing.T) {
	m := must(load(newProject(t, nil), binding(`"grants": ["external_api"]`)))
	for capability, want := range map[air.Capability]diag.Code{
		air.Network: "", air.ExternalAPI: "", air.Process: errcode.ToolCapabilityNotGranted,
		air.SecretRead: errcode.SecretReadGrantMissing, air.MemoryWrite: errcode.MemoryGrantMissing,
	} {
		if err := m.Require(tool, capability); codeOf(err) != want {
			t.Errorf("%s gives %v, want %q", capability, err, want)
		}
	}
}

func TestWarningsNameAuthorityBeyondNeed(t *testing.T) {
	l := newProject(t, map[string]string{"handlers/work.sh": "", "top.sh": ""})
	program := &air.Program{Callables: []*air.Callable{{Ref: tool, Requires: []air.Capability{air.FilesystemRead, air.Network}}}}
	const readsAll = `"grants": ["filesystem_read"], "sandbox": {"read_paths": ["."]}`
	for keys, want := range map[string]diag.Code{
		binding(readsAll): "",
		bindingTo(`"command": "sh", "args": ["top.sh"]`, readsAll): errcode.HandlerCodeBesideData,
		strings.Replace(binding(readsAll), "Work", "Gone", 1):      errcode.BindingWithoutTool,
		binding(`"grants": ["process"]`):                           errcode.GrantNotRequired,
		binding(`"grants": ["network"]`):                           errcode.NetworkUnrestricted,
		binding(`"grants": [], "sandbox": {"required": false}`):    errcode.HandlerUnconfined,
	} {
		warnings := must(load(l, keys)).Warnings(program)
		if want == "" && len(warnings) > 0 || want != "" && (len(warnings) != 1 || warnings[0].Code != want) {
			t.Errorf("%s gives %v, want %q", keys, warnings, want)
		}
	}
}

func TestPayloadConstraints(t *testing.T) {
	l := newProject(t, nil)
	for _, c := range []struct {
		rule      string
		good, bad any
	}{
		{`"non_empty": true`, "a", " \t"},
		{`"max_length": 2`, "😀", "😀a"},
		{`"min": 1`, 1.0, 0.5},
		{`"max": 1`, 1.0, "1"},
		{`"max": 1`, 0.0, nil},
		{`"min_items": 1`, []any{1.0}, []any{}},
		{`"max_items": 1`, []any{}, "a"},
		{`"max_items": 1`, []any{1.0}, []any{1.0, 2.0}},
		{`"allowed_values": ["a", 1]`, 1.0, []any{"a"}},
	} {
		m := must(load(l, binding(`"grants": [], "payload_constraints": {"input": {"order.x": {`+c.rule+`}}, "output": {"$": {`+c.rule+`}}}`)))
		for want, value := range map[diag.Code]any{"": c.good, errcode.ToolPayloadConstraintViolation: c.bad} {
			_, inputErr := m.CheckInput(tool, map[string]any{"order": map[string]any{"x": value}})
			_, outputErr := m.CheckOutput(tool, value)
			if codeOf(inputErr) != want || codeOf(outputErr) != want {
				t.Errorf("%s on %v gives %v and %v", c.rule, value, inputErr, outputErr)
			}
		}
	}
}

func TestHandlesCoversEveryUseOfASecret(t *testing.T) {
	m := must(load(newProject(t, nil), binding(`"grants": ["secret_read"], "secrets": ["TOOL"]`)+`,
		"provider": {"kind": "openai", "model": "m", "secret": "MODEL"}, "approvers": {"boss": {"tokens": ["BOSS"]}},
		"triggers": {"trigger:main/Hook": {"enabled": true, "source": {"kind": "request", "secret": "HOOK"}}}`))
	if got := m.Handles(); !slices.Equal(got, []string{"BOSS", "HOOK", "MODEL", "TOOL"}) {
		t.Errorf("got %q", got)
	}
}
