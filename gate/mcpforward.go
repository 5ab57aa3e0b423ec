package gate

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
	"touba/internal/mcpdef"
	"touba/sandbox"
)

// The methods that can be forwarded.
const (
	CallTool      = "tools/call"
	GetPrompt     = "prompts/get"
	ReadResource  = "resources/read"
	ListResources = "resources/list"
)

// A Forwarded is one request of an agent that is not written in .tb, to an MCP server of the manifest.
type Forwarded struct {
	Server, Method string
	// Name is that of the tool or the prompt.
	Name string
	// Arguments are those of the tool or the prompt, or hold the "uri" of a resource. Nothing else of the agent's is sent.
	Arguments flow.Arguments
	// Decide gets the very arguments that the server would, with each path as the host names it, and
	// where their texts lead. Unless it returns nil, the server does not get them.
	Decide func(context.Context, flow.Arguments, map[string]flow.Path) error
	// DependsOnArguments says that the decision could be another if a path led elsewhere.
	DependsOnArguments bool
	// Abort, unless nil, ends the server's process if it ends while the server has the request.
	Abort context.Context
}

// A Response is what a server answered. It holds no secret.
type Response struct {
	// Result is nil beside a Refusal. JSON is the same, in the server's own spelling.
	Result  map[string]any
	JSON    []byte
	Refusal *jsonrpc.Error
}

// A forwarding is a request on its way through the gate.
type forwarding struct {
	*passage
	*Forwarded
	server   *server
	offer    *Offer
	checked  flow.Arguments
	paths    map[string]flow.Path
	response Response
}

// Forward takes a request through the gate and, if nothing refuses it, to its
// server. After an error, the request may have been sent only if Decide returned nil.
func (g *Gate) Forward(ctx context.Context, request *Forwarded) (*Response, error) {
	f := &forwarding{passage: g.serverPassage(request.Server), Forwarded: request}
	endTurn, err := f.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	for _, check := range []func(context.Context) error{
		f.reach,
		f.checkDefinition,
		f.resolvePaths,
		f.checkArgumentsForSecrets,
		f.findPaths,
		f.encode,
		func(ctx context.Context) error { return f.Decide(ctx, f.checked, f.paths) },
		f.checkPathsUnchanged,
		f.send,
		f.checkPathsUnchanged,
		f.checkResponseForSecrets,
	} {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	return &f.response, nil
}

func (f *forwarding) reach(ctx context.Context) (err error) {
	f.server, f.offer, err = f.reachServer(ctx)
	return err
}

// checkDefinition holds the arguments to what is pinned, and adds its defaults.
func (f *forwarding) checkDefinition(context.Context) error {
	data, _ := f.Arguments.MarshalJSON()
	misfit := decodeExactly(data, &f.arguments)
	switch f.Method {
	case CallTool:
		if _, err := f.offer.definition(mcpdef.Item{Kind: mcpdef.Tool, Name: f.Name}); err != nil {
			return err
		}
		input, err := f.offer.input(f.Name)
		if err != nil {
			return err
		}
		misfit = errors.Join(misfit, input.Complete(f.arguments))
	case GetPrompt:
		definition, err := f.offer.definition(mcpdef.Item{Kind: mcpdef.Prompt, Name: f.Name})
		if err != nil {
			return err
		}
		misfit = errors.Join(misfit, mcpdef.CheckPrompt(definition, f.arguments))
	}
	if misfit != nil {
		// The agent needs the cause, which quotes only its own arguments and what is pinned.
		return diag.Errorf(errcode.ToolInputSchemaInvalid, "the arguments do not fit the definition of %q", f.Name).Hintf("correct this: %.500s", f.Secrets.Mask(misfit.Error()))
	}
	return nil
}

func (f *forwarding) encode(context.Context) (err error) {
	// They are decoded JSON, and so can be encoded.
	arguments, _ := stdjson.Marshal(f.arguments)
	if f.checked, err = flow.ParseArguments(arguments); err != nil {
		return err
	}
	f.rewritePaths(func(_, path string) string { return moved(path, "/tmp", sandbox.HostTmp) })
	defer f.rewritePaths(func(_, path string) string { return moved(path, sandbox.HostTmp, "/tmp") })
	if f.request, _ = stdjson.Marshal(f.arguments); f.Name != "" {
		f.request = fmt.Appendf(nil, `{"name":%s,"arguments":%s}`, jsonenc.Text(f.Name), f.request)
	}
	if len(f.request) > f.binding.MaxPayloadBytes {
		return diag.Errorf(errcode.ToolHandlerPayloadTooLarge, "the request to %s has %d bytes, and the server allows %d", f.Server, len(f.request), f.binding.MaxPayloadBytes).
			Hintf(`pass less, or raise its "max_payload_bytes"`)
	}
	return nil
}

func (f *forwarding) send(ctx context.Context) error {
	if f.Abort != nil {
		defer context.AfterFunc(f.Abort, func() { f.server.abort(diag.From(context.Cause(f.Abort), errcode.McpServerUnavailable)) })()
	}
	if f.Method == ListResources {
		items, err := f.server.list(ctx, ListResources, "resources")
		f.response.Result = map[string]any{"resources": items}
		f.response.JSON = jsonenc.Must(f.response.Result)
		return err
	}
	a, err := f.server.request(ctx, f.Method, f.request, time.Duration(f.binding.TimeoutMS)*time.Millisecond)
	if a.rawResult != nil {
		f.response.Result, f.response.JSON = a.fields, a.data
	} else if a.refusal != nil {
		// An error's data is left behind, so that its message is all there is to check.
		f.response.Refusal = &jsonrpc.Error{Code: a.refusal.Code, Message: f.Secrets.Mask(a.refusal.Message)}
	}
	return err
}

func (f *forwarding) checkResponseForSecrets(context.Context) error {
	// Decoding undoes escapes, and rounds a long number.
	if handle := cmp.Or(f.Secrets.Find(f.response.Result), f.Secrets.Find(f.response.JSON)); handle != "" {
		return diag.Errorf(errcode.SecretValueInResult, "the answer of the MCP server %s holds the value of the secret %s", f.Server, handle).
			Hintf("the server may use the secret, and not return it")
	}
	return nil
}
