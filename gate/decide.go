package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"touba/air"
	"touba/gate/provider"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/sandbox"
	"touba/secrets"
	"touba/trace"
)

// A Consultation is one attempt to get an agent's next decision.
type Consultation struct {
	Provider *manifest.Provider
	Request  *provider.Request
	Site     trace.Site
	Path     string
	// Dispatching is called before the request leaves. What it records is durable by then.
	Dispatching func()
}

// Decide sends a request that holds no secret to an agent's provider, and
// returns a reply that holds none. A failure is in the reply; an error is the cause of ctx.
func (g *Gate) Decide(ctx context.Context, c *Consultation) (*provider.Reply, error) {
	// A provider passes the gate as a tool would that required all that it is granted.
	as := &air.Callable{Ref: c.Provider.Process}
	if as.Ref == "" {
		as.Ref = air.NewRef(kindProvider, "api", c.Provider.Kind)
	}
	if c.Provider.Secret != "" {
		as.Secrets = []string{c.Provider.Secret}
	}
	p := &passage{Gate: g, Call: &Call{Tool: as, Site: c.Site, Path: c.Path}}

	var reply *provider.Reply
	err := p.resolveSecrets()
	if err == nil {
		err = g.checkRequestForSecrets(c.Request)
	}
	if err == nil && c.Provider.Kind == "process" {
		reply, err = p.askProcess(ctx, c)
	} else if err == nil {
		reply, err = p.askAPI(ctx, c)
	}
	if problem, ok := errors.AsType[*diag.Diagnostic](err); ok {
		reply, err = &provider.Reply{Problem: problem}, nil
	}
	if err != nil {
		return nil, err
	}
	return g.screen(reply), nil
}

const kindProvider air.Kind = "provider"

func (g *Gate) checkRequestForSecrets(r *provider.Request) error {
	if handle := g.Secrets.Find([]any{r.Agent, r.Capabilities}); handle != "" {
		return diag.Errorf(errcode.SecretValueInAgentCapabilityDescriptor, "the description of %s or of one of its capabilities holds the value of the secret %s", r.Agent.Name, handle).
			Hintf("take it out of the source, and replace the secret")
	}
	if handle := g.Secrets.Find([]any{r.Inputs, r.Turns}); handle != "" {
		return diag.Errorf(errcode.SecretValueInAgentDecisionRequest, "what the model of %s would be shown holds the value of the secret %s", r.Agent.Name, handle).
			Hintf("an agent needs no value: its tools get the secrets that they declare")
	}
	return nil
}

func (p *passage) askAPI(ctx context.Context, c *Consultation) (*provider.Reply, error) {
	spec := c.Provider
	var key secrets.Value
	if len(p.values) > 0 {
		key = p.values[0]
	}
	c.Dispatching()
	if err := p.Trace.Sync(); err != nil {
		return nil, err
	}
	api := provider.API{
		Kind: spec.Kind, Model: spec.Model, BaseURL: spec.BaseURL, Key: key,
		MaxTokens: spec.MaxTokens, Timeout: time.Duration(spec.TimeoutMS) * time.Millisecond,
	}
	return api.Decide(ctx, c.Request)
}

func (p *passage) askProcess(ctx context.Context, c *Consultation) (*provider.Reply, error) {
	p.binding, p.request = p.Manifest.Processes[p.Tool.Ref], c.Request.Line()
	p.Tool.Requires = p.binding.Grants
	err := p.checkArgumentsForSecrets(ctx)
	if err == nil {
		err = p.findPolicy(ctx)
	}
	var result *sandbox.Result
	if err == nil {
		result, err = p.start(ctx, c.Dispatching)
	}
	if err != nil {
		return nil, asProviderFailure(err)
	}
	if result.Ending == sandbox.Cancelled {
		return nil, context.Cause(ctx)
	}
	if problem := p.explainEnding(result); problem != nil {
		return nil, asProviderFailure(problem.Notef(p.bindingPlace("command"), "the provider is `%s`", p.commandLine()))
	}
	if handle := p.Secrets.Find(result.Stdout); handle != "" {
		return nil, secretInReply(handle)
	}
	return provider.ReadDecision(result.Stdout), nil
}

// asProviderFailure gives the failure of a provider's process the provider's name for it.
func asProviderFailure(err error) error {
	problem, ok := errors.AsType[*diag.Diagnostic](err)
	switch {
	case !ok:
	case problem.Code == errcode.ToolHandlerTimeout:
		problem.Code = errcode.AgentDecisionProviderTimeout
	case problem.Code == errcode.ToolHandlerNonZeroExit:
		problem.Code, problem.Hint = errcode.AgentDecisionProviderUnavailable, "a provider prints one decision and exits 0"
	case problem.Code == errcode.ToolHandlerProcessError || problem.Code == errcode.ToolHandlerSandboxAccessDenied || problem.Code == errcode.ToolHandlerOutputTooLarge:
		problem.Code = errcode.AgentDecisionProviderUnavailable
	}
	return err
}

// screen keeps secrets out of a reply. A server may well repeat the key in an error.
func (g *Gate) screen(reply *provider.Reply) *provider.Reply {
	if handle := g.Secrets.Find([]any{reply.Actions, string(reply.Native)}); handle != "" {
		return &provider.Reply{Problem: secretInReply(handle), InputTokens: reply.InputTokens, OutputTokens: reply.OutputTokens}
	}
	if reply.Problem != nil {
		for i, note := range reply.Problem.Notes {
			reply.Problem.Notes[i].Message = fmt.Sprintf("%.1000s", g.Secrets.Mask(note.Message))
		}
	}
	return reply
}

func secretInReply(handle string) *diag.Diagnostic {
	return diag.Errorf(errcode.SecretValueInResult, "the provider's reply holds the value of the secret %s", handle).
		Hintf("find out how the provider learnt it, and replace the secret")
}
