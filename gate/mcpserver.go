package gate

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/mcpwire"
	"touba/manifest"
	"touba/sandbox"
	"touba/trace/event"
)

const (
	// protocolVersion is offered to every server, which may answer with an older one.
	protocolVersion = "2025-11-25"
	// startTime is the least time that a server gets to start and to list what it offers.
	startTime = 30 * time.Second
	// exitTime is how long a server that has stopped talking gets to end by itself, and so to show why.
	exitTime = time.Second
	// rawPrefix marks a method whose result is wanted as it came, since the SDK's own types drop the keys that they do not know.
	rawPrefix = "raw:"
	// stderrKept is how much of the end of a server's standard error is kept.
	stderrKept = 16 << 10
	// mostUnanswered bounds the requests that a server may have open.
	mostUnanswered = 64
)

var rawMethods = []string{"tools/list", "tools/call", "prompts/list", "prompts/get", "resources/list", "resources/templates/list", "resources/read"}

// A server is one running process of an MCP server. It is never asked to sample
// or to elicit, and nothing that it sends unasked goes any further.
type server struct {
	*mcpwire.Stream
	// as is the passage by which it started. Its connections are recorded there, since they belong to no one call.
	as          *passage
	env         []string
	process     *sandbox.Process
	enforcement sandbox.Enforcement
	session     *mcp.ClientSession
	// leaveHome is called once the process has ended.
	leaveHome func()
	// client holds the capabilities that it was told of.
	client map[string]any

	// unanswered counts its own requests, which wait in this process's memory.
	unanswered atomic.Int64
	// busy counts the requests to it that are under way.
	busy atomic.Int64
	// stale says that it has announced a change to its lists.
	stale atomic.Bool
	// gone says that it serves no more calls, and fault why the gate ended it, if it did.
	gone  atomic.Bool
	fault atomic.Pointer[diag.Diagnostic]
}

// startServer launches the process of a passage's policy, and shakes hands with it.
func (p *passage) startServer(ctx context.Context, env []string) (_ *server, err error) {
	name := p.binding.Handler.Server
	as := &passage{Gate: p.Gate, Call: &Call{Tool: p.serverAsTool(name)}, binding: p.binding, policy: p.policy}
	s := &server{as: as, env: env, client: map[string]any{}}
	settings, err := as.serverEnvironment(name)
	if err != nil {
		return nil, err
	}
	home, err := p.openHome(env)
	if err != nil {
		return nil, err
	}
	s.leaveHome = sync.OnceFunc(func() {
		if err := home.close(); err != nil {
			as.record(event.Warning.With(event.Problem{Code: errcode.SecretValueInResult, Message: "the server's home could not be cleared of its secrets"}))
		}
	})
	policy := p.policy
	policy.Home = home.Home
	// The process outlives the call that starts it.
	s.process, err = sandbox.Start(context.WithoutCancel(ctx), policy, sandbox.Call{
		Env: slices.Concat([]string{"PYTHONDONTWRITEBYTECODE=1"}, settings, env), MaxOutput: stderrKept,
		Ready: func(e sandbox.Enforcement) error {
			s.enforcement = e
			as.record(event.MCPServerStarted.With(event.ServerStart{Grants: p.binding.Effective(p.Tool.Requires), Isolation: as.isolation(e)}))
			return p.Trace.Sync()
		},
		Connecting: func(c sandbox.Connection) error { return as.recordConnection(c.MaskSecrets(env)) },
	})
	if err != nil {
		s.leaveHome()
		return nil, p.aboutBinding(err)
	}
	s.Stream = mcpwire.NewStream(s.process.Stdout, s.process.Stdin, p.binding.MaxPayloadBytes, func() {
		s.process.Stdin.Close()
		s.process.Stdout.Close()
	})
	defer context.AfterFunc(ctx, s.stop)()
	defer s.deadline(s.patience())()
	s.session, err = s.newClient(p.Manifest.Servers[name]).Connect(ctx, mcpwire.Transport{Connection: s}, &mcp.ClientSessionOptions{ProtocolVersion: protocolVersion})
	if err != nil {
		return nil, s.failure(ctx, err)
	}
	s.stale.Store(true)
	return s, nil
}

func (s *server) newClient(settings *manifest.Server) *mcp.Client {
	capabilities := new(mcp.ClientCapabilities)
	if len(settings.Roots) > 0 {
		capabilities.RootsV2, s.client["roots"] = new(mcp.RootCapabilities), map[string]any{}
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "touba", Version: "1"},
		&mcp.ClientOptions{Capabilities: capabilities, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}})
	for _, root := range settings.Roots {
		client.AddRoots(&mcp.Root{URI: (&url.URL{Scheme: "file", Path: root}).String(), Name: filepath.Base(root)})
	}
	for _, method := range rawMethods {
		_ = mcp.AddSendingCustomMethod[*rawParams, *rawResult](client, rawPrefix+method) // It refuses only a standard name.
	}
	return client
}

// serverEnvironment holds a server's "env" to the rule for secrets' handles, and keeps secrets out of it.
func (p *passage) serverEnvironment(name string) (env []string, err error) {
	settings := p.Manifest.Servers[name].Env
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		at := p.Manifest.Place("mcp_servers", name, "env", key)
		if obeyed(key) {
			return nil, diag.Errorf(errcode.HandlerSandboxEnvironmentInvalid, "%s is a variable that changes how a process runs", key).At(at).Hintf(`remove it from "env"`)
		}
		if handle := p.Secrets.Find(settings[key]); handle != "" {
			return nil, diag.Errorf(errcode.SecretValueInToolArguments, "the variable %s of %s holds the value of the secret %s", key, name, handle).At(at).
				Hintf(`list the handle under the server's "secrets"`)
		}
		env = append(env, key+"="+settings[key])
	}
	return env, nil
}

func (s *server) name() string { return s.as.Tool.Ref.Name() }

func (s *server) patience() time.Duration {
	return max(startTime, time.Duration(s.as.Manifest.Processes[s.as.Tool.Ref].TimeoutMS)*time.Millisecond)
}

// Read notes a change of the lists before any later answer is seen, and ends a server that breaks the protocol.
func (s *server) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := s.Stream.Read(ctx)
		if refusal, ok := errors.AsType[*mcpwire.Refusal](err); ok && refusal.TooLarge {
			s.abort(diag.Errorf(errcode.ToolHandlerOutputTooLarge, "the MCP server %s sent a message of more than %d bytes, and was ended", s.name(), s.as.binding.MaxPayloadBytes).
				Hintf(`ask it for less, or raise its "max_payload_bytes"`))
		} else if ok {
			s.abort(diag.Errorf(errcode.McpProtocolError, "the MCP server %s broke the protocol, and was ended", s.name()).
				Notef(diag.Place{}, "%s", refusal.Reason).Hintf("a server prints only MCP messages, and sends all else to standard error"))
		}
		if err != nil {
			s.gone.Store(true)
			return nil, err
		}
		request, ok := message.(*jsonrpc.Request)
		switch {
		case ok && request.IsCall() && s.unanswered.Add(1) > mostUnanswered:
			s.abort(diag.Errorf(errcode.McpProtocolError, "the MCP server %s sent more than %d requests without reading the answers, and was ended", s.name(), mostUnanswered).
				Hintf("have the server's makers mend it"))
			return nil, io.EOF
		case !ok || request.IsCall():
			return message, nil
		case strings.HasSuffix(request.Method, "/list_changed"):
			s.stale.Store(true)
		}
	}
}

// Write takes the mark off a method.
func (s *server) Write(ctx context.Context, message jsonrpc.Message) error {
	if request, ok := message.(*jsonrpc.Request); ok {
		request.Method = strings.TrimPrefix(request.Method, rawPrefix)
	} else {
		defer s.unanswered.Add(-1)
	}
	return s.Stream.Write(ctx, message)
}

type rawParams struct {
	mcp.ParamsBase
	data []byte
}

func (p *rawParams) MarshalJSON() ([]byte, error) { return p.data, nil }

type rawResult struct {
	mcp.ResultBase
	fields map[string]any
	data   []byte
}

func (r *rawResult) UnmarshalJSON(data []byte) error {
	r.data = slices.Clone(data)
	return json.Unmarshal(data, &r.fields)
}

// unfinished reports whether a result asks for input or stands for a task. Later versions
// of MCP have those, and some clients obey them whatever version was agreed.
func (r *rawResult) unfinished() bool {
	for key, value := range r.fields {
		is := func(name string) bool { return value != nil && strings.EqualFold(key, name) }
		if is("inputRequests") || is("resultType") && value != "complete" || is("task") && r.fields["content"] == nil {
			return true
		}
	}
	return false
}

// misshapen reports whether a tool's result could be taken for a success, or for an empty one, only because of its form.
func (r *rawResult) misshapen() bool {
	_, isBoolean := r.fields["isError"].(bool)
	_, isList := r.fields["content"].([]any)
	return r.fields["isError"] != nil && !isBoolean || r.fields["content"] != nil && !isList
}

// An answer is what a server said to a request: a result, or else a refusal.
type answer struct {
	*rawResult
	refusal *jsonrpc.Error
}

// request sends one request. A server that does not answer in time is ended, since it may yet act on it.
func (s *server) request(ctx context.Context, method string, params []byte, timeout time.Duration) (answer, error) {
	s.busy.Add(1)
	defer s.busy.Add(-1)
	defer s.deadline(timeout)()
	result, err := mcp.CallCustomMethod[*rawParams, *rawResult](ctx, s.session, rawPrefix+method, &rawParams{data: params})
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && !s.gone.Load() && ctx.Err() == nil {
		return answer{refusal: refusal}, nil
	}
	if err == nil && result.fields == nil {
		err = errors.New("a result is not an object")
	}
	if err != nil {
		return answer{}, s.failure(ctx, err)
	}
	if result.unfinished() {
		return answer{}, diag.Errorf(errcode.McpProtocolError, "the MCP server %s answered with a request for input or with a task, which are not passed on", s.name()).
			Hintf("have the server keep to the version of MCP that it agreed to, and finish each call by itself")
	}
	if method == CallTool && result.misshapen() {
		return answer{}, diag.Errorf(errcode.McpProtocolError, `the MCP server %s gave a result whose "isError" is no Boolean, or whose "content" is no list`, s.name()).
			Hintf("have the server's makers mend it")
	}
	return answer{rawResult: result}, nil
}

func (s *server) deadline(timeout time.Duration) (met func() bool) {
	return time.AfterFunc(timeout, func() {
		s.abort(diag.Errorf(errcode.ToolHandlerTimeout, "the MCP server %s gave no answer within %d ms, and was ended", s.name(), timeout.Milliseconds()).
			Hintf(`see what it waits for, or raise its "timeout_ms"`))
	}).Stop
}

func (s *server) abort(why *diag.Diagnostic) {
	s.fault.CompareAndSwap(nil, why)
	s.stop()
}

// stop returns when none of the server's tree is left.
func (s *server) stop() {
	s.gone.Store(true)
	s.process.Stop()
	s.leaveHome()
	s.Close()
}

// failure explains an exchange that broke off, and leaves the server ended. An exchange that was cancelled leaves it running.
func (s *server) failure(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		if s.session == nil {
			s.stop()
		}
		return context.Cause(ctx)
	}
	patience := time.AfterFunc(exitTime, s.stop)
	result, err := s.process.Wait()
	patience.Stop()
	s.stop()
	if err != nil {
		return err
	}
	// Several calls may fail at once, and each adds to its own diagnostic.
	as := &passage{Gate: s.as.Gate, Call: s.as.Call, binding: s.as.binding, policy: s.as.policy}
	ended := *result
	ended.Stderr = []byte(as.Secrets.Mask(string(result.Stderr)))
	if ended.Refused != nil {
		ended.Refused = new(result.Refused.MaskSecrets(s.env))
	}
	if fault := s.fault.Load(); fault != nil {
		problem := *fault
		problem.Notes = slices.Clone(fault.Notes)
		return as.withStderr(&ended, &problem)
	}
	if ended.Ending == sandbox.Cancelled {
		return as.withStderr(&ended, diag.Errorf(errcode.McpProtocolError, "the exchange with the MCP server %s broke off, and the server was ended", s.name()).
			Notef(diag.Place{}, "%.300s", as.Secrets.Mask(cause.Error())).Hintf("it has to speak MCP, from 2024-11-05 to %s, on standard input and output", protocolVersion))
	}
	problem := as.explainEnding(&ended)
	if problem == nil || problem.Code == errcode.ToolHandlerNonZeroExit {
		problem = as.withStderr(&ended, diag.Errorf(errcode.McpServerUnavailable, "the MCP server %s exited with status %d", s.name(), ended.ExitCode).
			Hintf(`check its "args", its "env" and its grants; the next call starts it again`))
	}
	return problem
}
