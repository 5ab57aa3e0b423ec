package gate_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"touba/air"
	"touba/compiler"
	"touba/flow"
	"touba/gate"
	"touba/gate/admit"
	"touba/gate/mcp"
	"touba/gate/provider"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
	"touba/internal/testbin"
	"touba/internal/value"
	"touba/manifest"
	"touba/trace"
)

type object = map[string]any

const secret = "correct-horse-battery-staple"

const source = `module main

memory Notes

tool Send
    takes word as Text
    takes note as Text
    takes count as Int
    gives Text
    requires memory_read, secret_read, filesystem_write
    secrets KEY
    uses memory Notes read
    flow
        delta none
        requires trust trusted
        requires audience contains "public"
`

// script serves as a handler, a model's process and an MCP server. It leaves the
// file out/called when it gets a request, and gives the answer in answer.json.
const script = `import json, os, sys

answer = json.load(open(os.path.dirname(__file__) + "/answer.json"))
for line in sys.stdin:
    request = json.loads(line)
    method = request.get("method")
    if method in (None, "tools/call"):
        open("out/called", "w").close()
    if method is None:
        print(json.dumps(answer))
    elif "id" in request:
        schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
        result = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
            "tools/list": {"tools": [{"name": "send", "inputSchema": schema}]},
        }.get(method, answer)
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
`

// A scenario is a project and a call that pass every check, until a fault changes them.
type scenario struct {
	manifest, binding, answer, arguments object
	revoked, traceFails                  bool
	// refusal is what the approver or the guard answers.
	refusal  error
	call     gate.Call
	request  provider.Request
	toolName string
}

func (s *scenario) dropGrant(grant string) {
	s.binding["grants"] = slices.DeleteFunc(s.binding["grants"].([]string), func(g string) bool { return g == grant })
}

// A fault makes one check refuse the call.
type fault struct {
	code  diag.Code
	apply func(*scenario)
}

// testOrder takes the faults of one route in the order of their checks. Each scenario has one
// fault and all later ones, and must fail on that one. So each check is seen to refuse, to come
// before all later ones, and to pass once its fault is gone. The last scenario has no fault.
// The process must get the request only if all the faults of before are gone.
func testOrder(t *testing.T, clean func() *scenario, call func(*gate.Gate, *scenario) error, before, after []fault) {
	testbin.NeedSandbox(t)
	testbin.NeedProgram(t, "python3")
	t.Setenv("TOUBA_SANDBOX_LAUNCHER", testbin.Launcher(t))
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("KEY_VALUE", secret)
	faults := slices.Concat(before, after, []fault{{"", func(*scenario) {}}})
	for i, first := range faults {
		t.Run(string(first.code), func(t *testing.T) {
			s := clean()
			for _, f := range slices.Backward(faults[i:]) {
				f.apply(s)
			}
			g, dir := s.open(t)
			err := call(g, s)
			if err == nil && first.code != "" || err != nil && diag.From(err, "no code").Code != first.code {
				t.Errorf("got %v, want %q", err, first.code)
			}
			_, absent := os.Stat(filepath.Join(dir, "out", "called"))
			if called, want := absent == nil, i >= len(before); called != want {
				t.Errorf("the process was called: %v, want %v", called, want)
			}
			if strings.Contains(jsonenc.Text(g.Trace.(*memoryTrace).payloads), secret) {
				t.Error("the trace was given the secret")
			}
		})
	}
}

func (s *scenario) open(t *testing.T) (*gate.Gate, string) {
	dir := t.TempDir()
	status := "active"
	if s.revoked {
		status = "revoked"
	}
	s.manifest["manifest_version"] = "touba-manifest-v1"
	for name, text := range map[string]string{
		"src/main.tb": source, "code/script.py": script, "code/answer.json": jsonenc.Text(s.answer), "out/.keep": "",
		"touba.manifest.json": jsonenc.Text(s.manifest),
		"touba.secrets.json":  `{"secrets_version": "touba-secrets-v1", "secrets": {"KEY": {"source": "env", "name": "KEY_VALUE", "status": "` + status + `"}}}`,
	} {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(text), 0o600))
	}
	program, problems := compiler.CompileProject(dir)
	if program == nil {
		t.Fatal(problems)
	}
	layout, err := manifest.Layout{Dir: dir}.Resolve()
	check(t, err)
	m, err := manifest.Load(layout, jsonenc.Must(s.manifest))
	check(t, err)
	project, err := admit.Admit(t.Context(), admit.Options{Purpose: admit.Survey, Layout: *layout, Manifest: m})
	check(t, err)
	t.Cleanup(project.Close)
	g := &gate.Gate{Launcher: project.Launcher(true), Trace: &memoryTrace{fails: s.traceFails}, RunID: "run-1", Program: program, Types: program.TypeIndex()}
	t.Cleanup(g.Close)
	return g, dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const errTrace, errRefused diag.Code = "the trace fails", "the person or the guard refuses"

type memoryTrace struct {
	fails    bool
	mu       sync.Mutex
	payloads []any
}

func (m *memoryTrace) Record(e trace.Draft) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.payloads = append(m.payloads, e.Payload())
}

func (m *memoryTrace) Sync() error {
	if m.fails {
		return diag.Errorf(errTrace, "the disk is full")
	}
	return nil
}

var (
	revoked    = fault{errcode.SecretHandleRevoked, func(s *scenario) { s.revoked = true }}
	traceFails = fault{errTrace, func(s *scenario) { s.traceFails = true }}
	refused    = fault{errRefused, func(s *scenario) { s.refusal = diag.Errorf(errRefused, "no") }}
)

func TestOrderOfAToolsChecks(t *testing.T) {
	const ref, agent = "tool:main/Send", "agent:main/Clerk"
	notes := air.MemoryAccess{Ref: "memory:main/Notes", Access: "read"}
	clean := func() *scenario {
		binding := object{
			"handler": object{"kind": "process", "command": "python3", "args": []string{"code/script.py"}},
			"grants":  []string{"memory_read", "secret_read", "filesystem_write"}, "secrets": []string{"KEY"},
			"memories": []object{{"ref": notes.Ref, "access": notes.Access}}, "sandbox": object{"write_paths": []string{"out"}},
			"payload_constraints": object{"input": object{"count": object{"max": 5}}, "output": object{"$": object{"max_length": 5}}},
		}
		// The compiler is not asked about the caller, because the gate must not rely on it.
		clerk := &air.Callable{Ref: agent, Memories: []air.MemoryAccess{notes}}
		return &scenario{
			manifest: object{"bindings": object{ref: binding}, "agent_secret_scopes": object{agent: []string{"KEY"}}},
			binding:  binding, answer: object{"ok": true, "value": "sent"},
			call: gate.Call{
				Args: []value.Value{value.Text("hi"), value.Text(""), value.Int(1)}, Caller: clerk, Agent: clerk,
				Labels: &gate.Labels{Args: make([]flow.Label, 3)}, Dispatching: func(gate.Dispatch) {},
			},
		}
	}
	invoke := func(g *gate.Gate, s *scenario) error {
		s.call.Tool = g.Program.Callable(ref)
		contract, err := g.Program.Contract(s.call.Tool, nil)
		check(t, err)
		s.call.Labels.Contract = contract
		s.call.Approve = func(*manifest.Binding, []gate.Ruling) error { return s.refusal }
		if b := g.Manifest.Bindings[ref]; b != nil {
			b.Approval = new(manifest.ApprovalPolicy)
		}
		outcome, err := g.Invoke(t.Context(), &s.call)
		if err == nil && outcome.Value != value.Text("sent") || err != nil && outcome.Value != nil {
			t.Errorf("the value is %v beside the error %v", outcome.Value, err)
		}
		return err
	}
	testOrder(t, clean, invoke, []fault{
		{errcode.MemoryBindingMissing, func(s *scenario) { s.manifest["bindings"] = object{} }},
		{errcode.MemoryGrantMissing, func(s *scenario) { s.dropGrant("memory_read") }},
		{errcode.SecretReadGrantMissing, func(s *scenario) { s.dropGrant("secret_read") }},
		{errcode.MemoryNotGrantedToBinding, func(s *scenario) { delete(s.binding, "memories") }},
		{errcode.MemoryNotGrantedToOwner, func(s *scenario) { s.call.Agent.Memories = nil }},
		{errcode.ToolCapabilityNotGranted, func(s *scenario) { s.dropGrant("filesystem_write") }},
		{errcode.SecretRequiredButNotBound, func(s *scenario) { delete(s.binding, "secrets") }},
		revoked,
		{errcode.SecretNotGrantedToAgent, func(s *scenario) { delete(s.manifest, "agent_secret_scopes") }},
		{errcode.ToolInputSchemaInvalid, func(s *scenario) { s.call.Args[0] = value.Int(1) }},
		{errcode.ToolPayloadConstraintViolation, func(s *scenario) { s.call.Args[2] = value.Int(6) }},
		{errcode.SecretValueInToolArguments, func(s *scenario) { s.call.Args[1] = value.Text("use " + secret) }},
		{errcode.FlowViolation, func(s *scenario) { s.call.Labels.Context = flow.Label{Trust: 1} }},
		refused,
		{errcode.ToolHandlerPayloadTooLarge, func(s *scenario) { s.binding["max_payload_bytes"] = 100 }},
		traceFails,
	}, []fault{
		{errcode.ToolHandlerReportedError, func(s *scenario) { s.answer["ok"] = false }},
		{errcode.SecretValueInResult, func(s *scenario) { s.answer["value"] = []string{secret} }},
		{errcode.MemoryMetadataInvalid, func(s *scenario) { s.answer["memory_metadata"] = 1 }},
		{errcode.ToolOutputSchemaInvalid, func(s *scenario) { s.answer["value"] = 1 }},
		{errcode.ToolPayloadConstraintViolation, func(s *scenario) { s.answer["value"] = "far too long" }},
	})
}

// process returns the manifest's entry for a process that is no tool.
func process() object {
	return object{
		"command": "python3", "args": []string{"code/script.py"},
		"grants": []string{"secret_read", "filesystem_write"}, "sandbox": object{"write_paths": []string{"out"}},
	}
}

var secretOnCommandLine = fault{errcode.SecretValueInToolArguments, func(s *scenario) { s.binding["args"] = []string{"code/script.py", secret} }}

func TestOrderOfTheGatewaysChecks(t *testing.T) {
	clean := func() *scenario {
		server := process()
		server["secrets"], server["max_payload_bytes"] = []string{"KEY"}, 1000
		return &scenario{
			manifest: object{"mcp_servers": object{"s": server}}, binding: server,
			answer: object{"content": []object{{"type": "text", "text": "sent"}}}, arguments: object{"count": 1, "path": "note"},
			toolName: "send",
		}
	}
	forward := func(g *gate.Gate, s *scenario) error {
		arguments, err := flow.ParseArguments(jsonenc.Must(s.arguments))
		check(t, err)
		response, err := g.Forward(t.Context(), &gate.Forwarded{
			Server: "s", Method: mcp.CallTool, Name: s.toolName, Arguments: arguments, DependsOnArguments: true,
			Decide: func(context.Context, flow.Arguments, map[string]flow.Path) error { return s.refusal },
		})
		if err == nil && !strings.Contains(string(response.JSON), "sent") || err != nil && response != nil {
			t.Errorf("the response is %v beside the error %v", response, err)
		}
		return err
	}
	testOrder(t, clean, forward, []fault{
		revoked,
		secretOnCommandLine,
		traceFails,
		{errcode.McpToolUnknown, func(s *scenario) { s.toolName = "other" }},
		{errcode.ToolInputSchemaInvalid, func(s *scenario) { s.arguments["count"] = "one" }},
		{errcode.McpPathNotGranted, func(s *scenario) { s.arguments["path"] = "../src/main.tb" }},
		{errcode.SecretValueInToolArguments, func(s *scenario) {
			delete(s.arguments, secret)
			s.arguments["note"] = secret
		}},
		{errcode.SecretValueInToolArguments, func(s *scenario) { s.arguments[secret] = 1 }},
		{errcode.ToolHandlerPayloadTooLarge, func(s *scenario) { s.arguments["padding"] = strings.Repeat("x ", 500) }},
		refused,
	}, []fault{
		{errcode.SecretValueInResult, func(s *scenario) { s.answer["structuredContent"] = object{"key": secret} }},
	})
}

func TestOrderOfAModelsChecks(t *testing.T) {
	clean := func() *scenario {
		model := process()
		model["kind"], model["secret"] = "process", "KEY"
		return &scenario{manifest: object{"provider": model}, binding: model, answer: object{"action": "answer_directly", "result": "done"}}
	}
	decide := func(g *gate.Gate, s *scenario) error {
		reply, err := g.Decide(t.Context(), &gate.Consultation{Provider: g.Manifest.Provider, Request: &s.request, Dispatching: func() {}})
		check(t, err)
		if (reply.Problem == nil) != (len(reply.Actions) == 1) {
			t.Errorf("the reply is %+v", reply)
		}
		if reply.Problem != nil {
			return reply.Problem
		}
		return nil
	}
	testOrder(t, clean, decide, []fault{
		revoked,
		{errcode.SecretValueInAgentCapabilityDescriptor, func(s *scenario) { s.request.Capabilities = []provider.Capability{{Description: "Uses " + secret}} }},
		{errcode.SecretValueInAgentDecisionRequest, func(s *scenario) { s.request.Inputs = object{"word": secret} }},
		secretOnCommandLine,
		traceFails,
	}, []fault{
		{errcode.SecretValueInResult, func(s *scenario) { s.answer["result"] = secret }},
	})
}

func TestACancelledCallStartsNothing(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("KEY_VALUE", secret)
	s := &scenario{manifest: object{"mcp_servers": object{"s": process()}}}
	g, _ := s.open(t)
	stopped := errors.New("stopped")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(stopped)
	if _, err := g.Survey(ctx, "s"); !errors.Is(err, stopped) || len(g.Trace.(*memoryTrace).payloads) > 0 {
		t.Errorf("got %v, after the events %v", err, g.Trace.(*memoryTrace).payloads)
	}
}
