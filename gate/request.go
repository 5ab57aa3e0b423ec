package gate

import (
	"context"

	"github.com/go-json-experiment/json"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
	"touba/supplychain"
)

// A request is the one line that a handler reads.
type request struct {
	Protocol  string         `json:"protocol"`
	Operation string         `json:"operation"`
	Tool      air.Ref        `json:"tool_ref"`
	CallID    string         `json:"call_id"`
	Arguments map[string]any `json:"arguments"`
	Context   struct {
		RunID             string   `json:"run_id"`
		Caller            *air.Ref `json:"caller_ref"`
		Agent             *air.Ref `json:"agent_ref"`
		AgentInvocationID *string  `json:"agent_invocation_id"`
	} `json:"execution_context"`
	Grants    []air.Capability `json:"grants"`
	Secrets   []string         `json:"secret_handles"`
	Memories  []memoryAccess   `json:"memory_accesses"`
	Resources []struct{}       `json:"resource_bindings"`
	Limits    struct {
		TimeoutMS       int64 `json:"timeout_ms"`
		MaxPayloadBytes int   `json:"max_payload_bytes"`
	} `json:"limits"`
	Configuration map[string]any `json:"configuration,omitzero"`
	Effect        *effect        `json:"effect,omitzero"`
}

type memoryAccess struct {
	Ref    air.Ref `json:"memory_ref"`
	Access string  `json:"access"`
}

// An effect names one external write, so that the handler can make it once.
type effect struct {
	ID            string `json:"effect_id"`
	Attempt       int    `json:"attempt_index"`
	RequestDigest string `json:"request_digest"`
}

func (p *passage) buildRequest(context.Context) error {
	b := p.binding
	p.callID = p.newCallID()
	r := request{
		Protocol: "touba-tool-handler-v1", Operation: "invoke", Tool: p.Tool.Ref, CallID: p.callID,
		Arguments: p.arguments, Grants: b.Effective(p.Tool.Requires), Secrets: p.Tool.Secrets,
	}
	r.Context.RunID = p.RunID
	if p.Caller != nil {
		r.Context.Caller = &p.Caller.Ref
	}
	if p.Agent != nil {
		r.Context.Agent, r.Context.AgentInvocationID = &p.Agent.Ref, &p.Invocation
	}
	for _, m := range p.Tool.Memories {
		r.Memories = append(r.Memories, memoryAccess(m))
	}
	r.Limits.TimeoutMS, r.Limits.MaxPayloadBytes = b.TimeoutMS, b.MaxPayloadBytes
	if b.Configuration != nil {
		r.Configuration = b.Configuration.Values
	}
	if b.Effect != nil && b.Effect.Kind == "external_write" {
		p.effect = &effect{
			ID:            "effect:" + digestOf(p.RunID, p.Salt, p.Path),
			Attempt:       p.Attempt,
			RequestDigest: digestOf(p.Tool.Ref, p.arguments),
		}
		r.Effect = p.effect
	}

	line, err := json.Marshal(r, json.Deterministic(true))
	if err != nil {
		return diag.Errorf(errcode.ToolHandlerProcessError, "cannot write the request to %s: %v", p.Tool.Ref.Name(), err)
	}
	line = append(line, '\n')
	p.request = line
	if len(p.request) > b.MaxPayloadBytes {
		return diag.Errorf(errcode.ToolHandlerPayloadTooLarge, "the request to %s has %d bytes, and its binding allows %d", p.Tool.Ref.Name(), len(p.request), b.MaxPayloadBytes).
			At(p.bindingPlace("max_payload_bytes")).Hintf(`pass less, or raise "max_payload_bytes"`)
	}
	return nil
}

// digestOf returns the digest of its arguments, as canonical JSON.
func digestOf(parts ...any) string {
	data := jsonenc.Must(parts)
	return supplychain.Digest(data)
}
