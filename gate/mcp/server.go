package mcp

import (
	"context"
	"errors"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/gate/launch"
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
	// minStartTime is the least time that a server gets to start and to list what it offers.
	minStartTime = 30 * time.Second
	// exitTime is how long a server that has stopped talking gets to end by itself, and so to show why.
	exitTime = time.Second
	// rawPrefix marks a method whose result is wanted unparsed. The SDK's own types drop
	// unknown keys, and the lock must pin every key of a definition.
	rawPrefix = "raw:"
	// maxUnanswered bounds the requests that a server may have open.
	maxUnanswered = 64
)

var rawMethods = []string{"tools/list", "tools/call", "prompts/list", "prompts/get", "resources/list", "resources/templates/list", "resources/read"}

// A server is one running process of an MCP server, and the transport of the SDK's client.
type server struct {
	*mcpwire.Stream
	name     string
	launcher *launch.Launcher
	recorder launch.Recorder
	process  *launch.Process
	session  *sdk.ClientSession
	// maxMessage is the size limit of one message, and listTimeout the time limit for starting and for each list.
	maxMessage  int
	listTimeout time.Duration
	// closeHome is called once the process has ended.
	closeHome func()
	// clientCapabilities holds what the server was told that its client can do.
	clientCapabilities map[string]any

	// unanswered counts the server's own requests, which wait in touba's memory.
	unanswered atomic.Int64
	// inFlight counts the requests to the server that are under way.
	inFlight atomic.Int64
	// listsChanged says that its definitions must be compared with the pinned ones again.
	listsChanged atomic.Bool
	// ended says that it serves no more calls, and abortReason why touba ended it, if touba did.
	ended       atomic.Bool
	abortReason atomic.Pointer[diag.Diagnostic]
}

// startServer launches a server, and performs the MCP handshake with it.
func (p *Pool) startServer(ctx context.Context, spec *launch.Spec, recorder launch.Recorder) (*server, error) {
	l, name := spec.Launcher(), spec.Binding.Handler.Server
	s := &server{
		name: name, launcher: l, recorder: recorder, clientCapabilities: map[string]any{},
		maxMessage: spec.Binding.MaxPayloadBytes, listTimeout: max(minStartTime, l.Server(name).Timeout()),
	}
	home, err := p.openHome(spec)
	if err != nil {
		return nil, err
	}
	s.closeHome = sync.OnceFunc(func() {
		if err := home.close(); err != nil {
			recorder.Record(event.Warning.With(event.Problem{Code: errcode.SecretValueInResult, Message: "the server's home could not be cleared of its secrets"}))
		}
	})
	spec.Home = home.Home
	// The process outlives the call that starts it.
	s.process, err = spec.Start(context.WithoutCancel(ctx), launch.Call{Recorder: recorder})
	if err != nil {
		s.closeHome()
		return nil, err
	}
	s.Stream = mcpwire.NewStream(s.process.Stdout, s.process.Stdin, s.maxMessage, func() {
		s.process.Stdin.Close()
		s.process.Stdout.Close()
	})
	defer context.AfterFunc(ctx, s.stop)()
	defer s.abortAfter(s.listTimeout).Stop()
	s.session, err = s.newClient(l.Manifest.Servers[name]).Connect(ctx, mcpwire.Transport{Connection: s}, &sdk.ClientSessionOptions{ProtocolVersion: protocolVersion})
	if err != nil {
		return nil, s.failure(ctx, err)
	}
	s.listsChanged.Store(true)
	return s, nil
}

// newClient returns a client that offers the server its roots, and nothing else.
func (s *server) newClient(settings *manifest.Server) *sdk.Client {
	capabilities := new(sdk.ClientCapabilities)
	if len(settings.Roots) > 0 {
		capabilities.RootsV2 = new(sdk.RootCapabilities)
		s.clientCapabilities["roots"] = map[string]any{}
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "touba", Version: "1"},
		&sdk.ClientOptions{Capabilities: capabilities, MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true}})
	for _, root := range settings.Roots {
		client.AddRoots(&sdk.Root{URI: (&url.URL{Scheme: "file", Path: root}).String(), Name: filepath.Base(root)})
	}
	for _, method := range rawMethods {
		_ = sdk.AddSendingCustomMethod[*rawParams, *rawResult](client, rawPrefix+method) // It refuses only a standard name.
	}
	return client
}

func (s *server) mask(text string) string { return s.launcher.Secrets.Mask(text) }

// Read gives the SDK the server's next message, and ends a server that breaks the protocol. It drops
// notifications, but notes a change of the lists first, so that no later call uses an unchecked definition.
func (s *server) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := s.Stream.Read(ctx)
		if refusal, ok := errors.AsType[*mcpwire.Refusal](err); ok && refusal.TooLarge {
			s.abort(diag.Errorf(errcode.ToolHandlerOutputTooLarge, "the MCP server %s sent a message of more than %d bytes, and was ended", s.name, s.maxMessage).
				Hintf(`ask it for less, or raise its "max_payload_bytes"`))
		} else if ok {
			s.abort(diag.Errorf(errcode.McpProtocolError, "the MCP server %s broke the protocol, and was ended", s.name).
				Notef(diag.Place{}, "%s", refusal.Reason).Hintf("a server prints only MCP messages, and sends all else to standard error"))
		}
		if err != nil {
			s.ended.Store(true)
			return nil, err
		}
		request, ok := message.(*jsonrpc.Request)
		switch {
		case ok && request.IsCall() && s.unanswered.Add(1) > maxUnanswered:
			s.abort(diag.Errorf(errcode.McpProtocolError, "the MCP server %s sent more than %d requests without reading the answers, and was ended", s.name, maxUnanswered).
				Hintf("report this to the server's maintainers"))
			return nil, io.EOF
		case !ok || request.IsCall():
			return message, nil
		case strings.HasSuffix(request.Method, "/list_changed"):
			s.listsChanged.Store(true)
		}
	}
}

// Write sends a message of the SDK, without the rawPrefix of its method.
func (s *server) Write(ctx context.Context, message jsonrpc.Message) error {
	if request, ok := message.(*jsonrpc.Request); ok {
		request.Method = strings.TrimPrefix(request.Method, rawPrefix)
	} else {
		defer s.unanswered.Add(-1)
	}
	return s.Stream.Write(ctx, message)
}

type rawParams struct {
	sdk.ParamsBase
	data []byte
}

func (p *rawParams) MarshalJSON() ([]byte, error) { return p.data, nil }

type rawResult struct {
	sdk.ResultBase
	fields map[string]any
	data   []byte
}

func (r *rawResult) UnmarshalJSON(data []byte) error {
	r.data = slices.Clone(data)
	return json.Unmarshal(data, &r.fields)
}

// unfinished reports whether a result asks for input or stands for a task. Later versions of MCP
// have those, and some clients act on them whatever version was agreed, which would bypass the policy.
func (r *rawResult) unfinished() bool {
	for key, value := range r.fields {
		is := func(name string) bool { return value != nil && strings.EqualFold(key, name) }
		if is("inputRequests") || is("resultType") && value != "complete" || is("task") && r.fields["content"] == nil {
			return true
		}
	}
	return false
}

// malformed reports whether a field of a tool's result has the wrong type. A failure could then be read as a success.
func (r *rawResult) malformed() bool {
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
	s.inFlight.Add(1)
	defer s.inFlight.Add(-1)
	defer s.abortAfter(timeout).Stop()
	result, err := sdk.CallCustomMethod[*rawParams, *rawResult](ctx, s.session, rawPrefix+method, &rawParams{data: params})
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && !s.ended.Load() && ctx.Err() == nil {
		return answer{refusal: refusal}, nil
	}
	if err == nil && result.fields == nil {
		err = errors.New("a result is not an object")
	}
	if err != nil {
		return answer{}, s.failure(ctx, err)
	}
	if result.unfinished() {
		return answer{}, diag.Errorf(errcode.McpProtocolError, "the MCP server %s answered with a request for input or with a task, which are not passed on", s.name).
			Hintf("have the server keep to the version of MCP that it agreed to, and finish each call by itself")
	}
	if method == CallTool && result.malformed() {
		return answer{}, diag.Errorf(errcode.McpProtocolError, `the MCP server %s gave a result whose "isError" is not a Boolean, or whose "content" is not a list`, s.name).
			Hintf("report this to the server's maintainers")
	}
	return answer{rawResult: result}, nil
}

// abortAfter ends the server unless the timer is stopped in time.
func (s *server) abortAfter(timeout time.Duration) *time.Timer {
	return time.AfterFunc(timeout, func() {
		s.abort(diag.Errorf(errcode.ToolHandlerTimeout, "the MCP server %s gave no answer within %d ms, and was ended", s.name, timeout.Milliseconds()).
			Hintf(`see what it waits for, or raise its "timeout_ms"`))
	})
}

func (s *server) abort(why *diag.Diagnostic) {
	s.abortReason.CompareAndSwap(nil, why)
	s.stop()
}

// stop ends the server, and returns when none of its processes is left.
func (s *server) stop() {
	s.ended.Store(true)
	s.process.Stop()
	s.closeHome()
	s.Close()
}

// failure explains an exchange that broke off, and ends the server. A cancelled exchange leaves it running.
func (s *server) failure(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		if s.session == nil {
			s.stop()
		}
		return context.Cause(ctx)
	}
	grace := time.AfterFunc(exitTime, s.stop)
	result, err := s.process.Wait()
	grace.Stop()
	s.stop()
	if err != nil {
		return err
	}
	if reason := s.abortReason.Load(); reason != nil {
		// Several calls may fail at once, and each adds notes to its own copy.
		problem := *reason
		problem.Notes = slices.Clone(reason.Notes)
		return result.WithStderr(&problem)
	}
	if result.Ending == sandbox.Cancelled {
		return result.WithStderr(diag.Errorf(errcode.McpProtocolError, "the exchange with the MCP server %s broke off, and the server was ended", s.name).
			Notef(diag.Place{}, "%.300s", s.mask(cause.Error())).Hintf("it has to speak MCP, from 2024-11-05 to %s, on standard input and output", protocolVersion))
	}
	if failure := result.Failure(); failure != nil && failure.Problem.Code != errcode.ToolHandlerNonZeroExit {
		return failure.Problem
	}
	// For a server, any exit is a failure, even with the status 0.
	return result.WithStderr(diag.Errorf(errcode.McpServerUnavailable, "the MCP server %s exited with status %d", s.name, result.ExitCode).
		Hintf(`check its "args", its "env" and its grants; the next call starts it again`))
}
