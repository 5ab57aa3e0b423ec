package claude

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/guard"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// remedyServer serves the tool by which an agent takes an offer.
func (h *Host) remedyServer() http.Handler {
	tools := mcp.NewServer(&mcp.Implementation{Name: remedyServer, Title: "touba guard", Version: "1"}, nil)
	tools.AddTool(guard.RemedyTool(), func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		id, _ := request.Params.Meta["claudecode/toolUseId"].(string)
		var text string
		err := h.inTurn(ctx, func() (err error) {
			text, err = h.remedy(ctx, id)
			return err
		})
		if err != nil {
			text = guard.Explain(err)
		}
		return &mcp.CallToolResult{IsError: err != nil, Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
}

// remedy takes the offer that a hook has seen proposed under this id. Only the hook says which agent calls.
func (h *Host) remedy(ctx context.Context, id string) (string, error) {
	for _, s := range h.sessions {
		c := s.calls[id]
		if c == nil || c.arguments == nil {
			continue
		}
		remedy, err := c.by.Remedy(ctx, c.arguments)
		if c.arguments = nil; err == nil {
			err = h.settle(ctx, s, c.by)
		}
		return remedy.Text, err
	}
	return "", diag.Errorf(errcode.ClaudeEventInvalid, "no hook has seen this call").Hintf("make the call again")
}
