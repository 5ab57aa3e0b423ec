package claude

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/guard"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// takeRemedy takes the offer in a call of the remedy tool. Only the PreToolUse hook says
// which agent makes a call, so the agent and the arguments both come from that event.
func (h *Host) takeRemedy(ctx context.Context, params *mcp.CallToolParamsRaw) (outcome guard.Remedy, err error) {
	id, _ := params.Meta["claudecode/toolUseId"].(string)
	err = h.withLock(ctx, func() (err error) {
		for _, s := range h.sessions {
			c := s.calls[id]
			if c == nil || c.arguments == nil {
				continue
			}
			outcome, err = c.by.Remedy(ctx, c.arguments)
			c.arguments = nil
			if err != nil {
				return err
			}
			return h.enforceLabels(ctx, s, c.by)
		}
		return diag.Errorf(errcode.ClaudeEventInvalid, "no hook has seen this call").Hintf("make the call again")
	})
	return outcome, err
}
