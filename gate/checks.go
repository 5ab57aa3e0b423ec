package gate

import (
	"context"
	"errors"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
	"touba/sandbox"
	"touba/trace/event"
)

func (p *passage) findBinding(context.Context) (err error) {
	if p.binding, err = p.Manifest.Binding(p.Tool); err != nil {
		reason := "binding_missing"
		if !p.Manifest.Exists() {
			reason = "manifest_missing"
		}
		p.refuseMemories(reason, p.Tool.Memories...)
		p.refuseSecrets(reason, p.Tool.Secrets...)
	}
	return err
}

// checkMemoryAndSecretGrants goes by what the tool touches as well as by what
// it says that it requires, since edited AIR may leave the second out.
func (p *passage) checkMemoryAndSecretGrants(context.Context) error {
	for _, m := range p.Tool.Memories {
		if err := p.Manifest.Require(p.Tool.Ref, air.Capability("memory_"+m.Access)); err != nil {
			p.refuseMemories("grant_missing", m)
			return err
		}
	}
	if len(p.Tool.Secrets) == 0 {
		return nil
	}
	err := p.Manifest.Require(p.Tool.Ref, air.SecretRead)
	if err != nil {
		p.refuseSecrets("grant_missing", p.Tool.Secrets...)
	}
	return err
}

func (p *passage) checkOtherGrants(context.Context) error {
	return p.Manifest.Require(p.Tool.Ref, p.Tool.Requires...)
}

func (p *passage) recordAuthorization(context.Context) error {
	p.record(event.ToolBindingAuthorized.With(event.Binding{Grants: p.binding.Effective(p.Tool.Requires), SandboxRequired: p.binding.Sandbox.Confined()}))
	for _, m := range p.Tool.Memories {
		p.record(event.MemoryAccessAuthorized.With(event.MemoryAccess{Memory: m.Ref, Access: m.Access, Owner: p.owner().Ref}))
	}
	for _, handle := range p.Tool.Secrets {
		p.record(event.SecretHandleAuthorized.With(event.Secret{Handle: handle}))
	}
	return nil
}

func (p *passage) checkInput(context.Context) error {
	p.arguments = make(map[string]any, len(p.Args))
	for i, param := range p.Tool.Takes {
		arg, fits := value.Fit(p.Args[i], param.Type)
		if !fits {
			found := "has no value"
			if arg != nil {
				found = "is " + arg.Type().String()
			}
			p.Details = event.Details{SchemaPath: "$." + param.Name}
			return diag.Errorf(errcode.ToolInputSchemaInvalid, "%s takes `%s` as %s, and here it %s", p.Tool.Ref.Name(), param.Name, param.Type, found).
				Hintf("pass it with `with %s as …`", param.Name)
		}
		p.arguments[param.Name] = value.Plain(arg)
	}
	path, err := p.Manifest.CheckInput(p.Tool.Ref, p.arguments)
	if err != nil {
		p.Details = event.Details{ConstraintPath: path}
	}
	return err
}

// awaitApproval tries the sandbox first, so that nobody is asked to approve a call that cannot run.
// A decision arrives only with a resume, which takes the call through every earlier check again.
func (p *passage) awaitApproval(ctx context.Context, rulings []Ruling) error {
	if !p.Tool.NeedsApproval() && p.binding.Approval == nil && len(rulings) == 0 {
		return nil
	}
	if err := p.findPolicy(ctx); err != nil {
		return err
	}
	if err := sandbox.Check(p.policy); err != nil {
		return p.aboutBinding(err)
	}
	return p.Approve(p.binding, rulings)
}

// findPolicy computes a tool's policy once for the run. The sandbox resolves its paths at each launch.
func (p *passage) findPolicy(ctx context.Context) error {
	if known, ok := p.policies.Load(p.Tool.Ref); ok {
		p.policy = known.(sandbox.Policy)
		return nil
	}
	codeDir, err := p.Snapshots.Dir(p.Tool.Ref)
	if err == nil {
		p.policy, err = p.Policies.For(ctx, p.Tool.Ref, p.Tool.Requires, codeDir)
	}
	if err == nil {
		p.policies.Store(p.Tool.Ref, p.policy)
		return nil
	}
	found, ok := errors.AsType[*diag.Diagnostic](err)
	if !ok {
		return err
	}
	// The manifest names these two as a lock does. A call has its own names for them.
	problem := *found
	switch problem.Code {
	case errcode.HandlerMissing:
		problem.Code = errcode.ToolHandlerProcessError
	case errcode.HandlerPathInvalid:
		problem.Code = errcode.HandlerSandboxPathInvalid
	}
	return &problem
}

func (p *passage) checkOutput(context.Context) error {
	path, err := p.Manifest.CheckOutput(p.Tool.Ref, value.Plain(p.Value))
	if err != nil {
		p.Value, p.Details = nil, event.Details{ConstraintPath: path}
	}
	return err
}

func (p *passage) bindingPlace(keys ...string) diag.Place {
	return p.Manifest.PlaceOf(p.Tool.Ref, keys...)
}

// aboutBinding points a refusal of one of the sandbox's paths at the binding that lists it.
func (p *passage) aboutBinding(err error) error {
	if problem, ok := errors.AsType[*diag.Diagnostic](err); ok && problem.Code == errcode.HandlerSandboxPathInvalid {
		problem.Place = p.bindingPlace("sandbox")
	}
	return err
}

// recordRefusal reports a call that ended before its handler started. A pause is no refusal.
func (p *passage) recordRefusal(ctx context.Context, err error) {
	problem, refused := errors.AsType[*diag.Diagnostic](err)
	switch {
	case p.started:
	case ctx.Err() != nil:
		p.record(event.DispatchRefusedCancelled.With(event.Target{}))
	case refused:
		p.recordExecution(event.Execution{Phase: "dispatch", Status: "refused", Code: problem.Code})
	}
}
