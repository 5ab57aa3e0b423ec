// Package gateway is an MCP server that stands in front of the manifest's MCP
// servers. It starts none itself: each tool, prompt and resource goes through
// the gate, which asks the guard before it sends anything.
//
// A client is shown only what is pinned, and a server only the arguments that
// were decided on. Beside a server's answers, nothing else passes: no
// "_meta" of a client's, no notification, no completion, and no request of a server's.
package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	stdjson "encoding/json"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/gate"
	mcpclient "touba/gate/mcp"
	"touba/guard"
	"touba/internal/diag"
)

// Options are the parts of a gateway.
type Options struct {
	Gate  *gate.Gate
	Guard *guard.Guard
	// Trajectory is the id of the one trajectory of all sessions, from [TrajectoryID]. If it is empty, each has its own.
	Trajectory string
	// Reset is the command line that resets that trajectory.
	Reset   string
	Version string
	// Report shows the operator a failure, with the notes that the agent is not shown.
	Report func(...*diag.Diagnostic)
	// Began hears of each session's trajectory, by its id in the trace store.
	Began func(runID string)
}

// A Gateway serves any number of sessions.
type Gateway struct {
	Options
	// life ends when the gateway stops.
	life    context.Context
	server  *mcp.Server
	watches []*watch
	// sessions holds a *session for each *mcp.ServerSession that is open.
	sessions sync.Map
	// reported holds the changed definitions that the operator has been shown.
	reported sync.Map
}

// A session is one client's connection.
type session struct {
	*Gateway
	peer       *mcp.ServerSession
	trajectory *guard.Trajectory

	mu sync.Mutex
	// listed holds the servers that have shown this session each resource.
	listed map[string][]string
}

// New starts each server in the sandbox. One that fails is reported, and is tried again when it is needed.
func New(ctx context.Context, o Options) *Gateway {
	g := &Gateway{Options: o, life: ctx}
	for _, name := range o.Gate.Manifest.ServerNames() {
		w := &watch{name: name}
		if pinned, locked := o.Gate.Snapshots.Definitions(name); locked {
			w.offer = &mcpclient.Offer{Pinned: pinned}
		}
		g.watches = append(g.watches, w)
	}
	g.server = mcp.NewServer(&mcp.Implementation{Name: "touba", Title: "touba guard", Version: o.Version}, &mcp.ServerOptions{
		Instructions: instructions(g.catalogue(ctx)),
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Prompts: &mcp.PromptCapabilities{}, Resources: &mcp.ResourceCapabilities{}},
		// Later versions have no sessions, and so nothing that a label could belong to.
		SupportedProtocolVersions: slices.DeleteFunc(mcp.SupportedProtocolVersions(), func(v string) bool { return v > "2025-11-25" }),
	})
	g.server.AddReceivingMiddleware(func(sdk mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			return g.handle(ctx, method, request, sdk)
		}
	})
	return g
}

// handle is the whole list of what a client can ask for.
func (g *Gateway) handle(ctx context.Context, method string, request mcp.Request, sdk mcp.MethodHandler) (mcp.Result, error) {
	switch method {
	case "initialize", "ping", "notifications/initialized", "notifications/cancelled":
		return sdk(ctx, method, request)
	case "tools/list":
		return g.listTools(ctx), nil
	case "prompts/list":
		return g.listPrompts(ctx), nil
	case "resources/templates/list":
		return g.listTemplates(ctx), nil
	case mcpclient.ListResources:
		return g.sessionOf(request).listResources(ctx), nil
	}
	switch params := request.GetParams().(type) {
	case *mcp.CallToolParamsRaw:
		return g.sessionOf(request).callTool(ctx, params)
	case *mcp.GetPromptParams:
		return g.sessionOf(request).getPrompt(ctx, params)
	case *mcp.ReadResourceParams:
		return g.sessionOf(request).readResource(ctx, params)
	}
	return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "the gateway does not pass on " + method}
}

func (g *Gateway) sessionOf(request mcp.Request) *session {
	peer := request.GetSession().(*mcp.ServerSession)
	if known, ok := g.sessions.Load(peer); ok {
		return known.(*session)
	}
	// Nothing that a client sends chooses its label, since it could then choose a clean one.
	id := cmp.Or(g.Trajectory, "mcp:"+rand.Text())
	fresh := &session{Gateway: g, peer: peer, trajectory: g.Guard.Trajectory(id).WithClient(rand.Text())}
	s, raced := g.sessions.LoadOrStore(peer, fresh)
	if !raced {
		g.Began(fresh.trajectory.RunID())
		go func() {
			_ = peer.Wait() // However it ends, it is over.
			g.sessions.Delete(peer)
		}()
	}
	return s.(*session)
}

// A verbatim result goes out as it is, where the SDK's own types would drop the keys that they do not know.
type verbatim struct {
	mcp.ResultBase
	value any
}

func (v *verbatim) MarshalJSON() ([]byte, error) {
	if data, ok := v.value.([]byte); ok {
		return data, nil
	}
	return stdjson.Marshal(v.value)
}
