package guard

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/flow/trajectory"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace"
)

// mostPassed bounds the control calls that have passed /hook and not yet come to /mcp. The oldest give way.
const mostPassed = 1024

// passes tie a call at /mcp, which names no session, to the trajectory that proposed it at /hook.
type passes struct {
	mu   sync.Mutex
	list []pass
}

type pass struct {
	offerID string
	by      *Trajectory
}

func (p *passes) add(offerID string, by *Trajectory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.list = slices.DeleteFunc(p.list, func(old pass) bool { return old.offerID == offerID })
	p.list = append(p.list[max(0, len(p.list)+1-mostPassed):], pass{offerID, by})
}

func (p *passes) take(offerID string) *Trajectory {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.list, func(old pass) bool { return old.offerID == offerID })
	if i < 0 {
		return nil
	}
	by := p.list[i].by
	p.list = slices.Delete(p.list, i, i+1)
	return by
}

// stale is the engine's code for an offer that the trajectory does not have.
const stale = errcode.OfferStale

// control passes the call of the control tool on, if its offer is the trajectory's own.
func (s *server) control(ctx context.Context, t *Trajectory, e *event) (decision, error) {
	a, err := parseRemedy(e.Arguments)
	if err == nil {
		err = t.do(ctx, "remedy", func(o *operation) error {
			// Only taking an offer shows that it stands, so it is taken with no answers and put back.
			if _, err := o.agent.Take(a.OfferID, nil, nil); err != nil && codeOf(err) == stale {
				return err
			}
			if err := o.undo(); err != nil {
				return err
			}
			payload := trace.Payload{}
			if e.Ruling != "" {
				payload["ruling"] = e.Ruling
			}
			o.record("remedy_proposed", payload)
			return nil
		})
	}
	switch {
	case err == nil:
	case codeOf(err) == stale || codeOf(err) == errcode.GuardRemedyInvalid:
		return decision{Decision: "deny_call", Feedback: Explain(err), Offers: []offer{}, Review: []review{}}, nil
	default:
		return decision{}, err
	}
	if approved := e.Ruling == "approve"; e.Ruling != "" {
		t = t.WithReview(func(context.Context, trajectory.Question) (bool, string, error) { return approved, "", nil })
	}
	s.passes.add(a.OfferID, t)
	return decision{Decision: "pass_control"}, nil
}

// remedyServer serves the control tool over MCP. It keeps no session, so a restart of the guard breaks no client.
func (s *server) remedyServer() http.Handler {
	tools := mcp.NewServer(&mcp.Implementation{Name: "appa", Title: "touba guard", Version: "1"}, nil)
	tools.AddTool(RemedyTool(), func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		remedy, err := s.remedy(ctx, request.Params.Arguments)
		if err != nil {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: Explain(err)}}}, nil //nolint:nilerr // The agent reads it.
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: remedy.Text}}, Meta: mcp.Meta{"touba/outcome": remedy.Kind}}, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools },
		// The server has already checked the Host header, and allows any with a token.
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true})
}

func (s *server) remedy(ctx context.Context, arguments []byte) (Remedy, error) {
	a, err := parseRemedy(arguments)
	if err != nil {
		return Remedy{}, err
	}
	t := s.passes.take(a.OfferID)
	if t == nil {
		return Remedy{}, diag.Errorf(errcode.GuardRemedyInvalid, "no session has proposed taking the offer %q", a.OfferID).
			Hintf("send this call to /hook as a tool_call first, and forward it on pass_control")
	}
	return t.Remedy(ctx, arguments)
}

// checked lets through only one JSON-RPC message that no two readers can take differently.
func checked(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := readJSON(w, r)
		if body == nil {
			return
		}
		fields, err := members(body, []string{"jsonrpc", "id", "method", "params"})
		if err == nil && fields["params"] != nil {
			_, err = members(fields["params"], []string{"name", "arguments"})
		}
		if err != nil {
			fail(w, http.StatusBadRequest, diag.From(err, errcode.GuardFailed).Hintf("send one JSON-RPC message, and no batch"))
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	}
}
