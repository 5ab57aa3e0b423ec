package interp

import (
	"slices"

	"touba/air"
	"touba/gate"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
	"touba/trace/event"
)

// admit makes the checks that come before a call's arguments, in their order.
// Only a call statement and a fallback cost a step of their own.
func (f *frame) admit(callee *procedure, at site, costsStep bool) error {
	if f.proc != nil && callee.kind != air.KindFunction && !slices.Contains(f.proc.Uses, callee.Ref) {
		return diag.Errorf(errcode.CompositionCapabilityNotAllowed, "%s calls %s, which is not in its `uses`", f.proc.Ref.Name(), callee.Ref.Name()).
			Hintf(editedHint)
	}
	if err := f.stopped(); err != nil {
		f.record(at, f.pathTo(at.node), event.DispatchRefusedCancelled.With(event.Target{Ref: callee.Ref}))
		return err
	}
	err := f.checkTime(at)
	if err == nil && callee.kind == air.KindTool {
		err = f.charge(&f.toolCalls, at)
	}
	if err == nil && callee.kind == air.KindAgent {
		err = f.charge(&f.agentInvocations, at)
	}
	if err == nil && costsStep {
		err = f.charge(&f.steps, at)
	}
	if err != nil {
		f.record(at, f.pathTo(at.node), event.DispatchRefusedBudgetExceeded.With(event.Target{Ref: callee.Ref}))
		return err
	}
	if f.depth >= f.Limits.CallDepth {
		return diag.Errorf(errcode.InvocationDepthLimitExceeded, "calling %s would nest calls more than %d deep", callee.Ref.Name(), f.Limits.CallDepth).
			Hintf("check that the recursion ends; --max-call-depth raises the limit")
	}
	return nil
}

// invoke runs a callee that has been admitted.
func (f *frame) invoke(callee *procedure, args arguments, at site, path string) (gave result, err error) {
	if callee.kind == air.KindFunction {
		return f.runBody(callee, args, path)
	}
	f.record(at, path, event.CallStarted.With(event.Target{Ref: callee.Ref}))
	switch callee.kind {
	case air.KindTool:
		gave, err = f.callTool(callee, args, at, path)
	case air.KindAgent:
		gave, err = f.callAgent(callee, args, at, path)
	default:
		gave, err = f.runBody(callee, args, path)
	}
	if err == nil {
		f.record(at, path, event.CallCompleted.With(event.Target{Ref: callee.Ref}))
	}
	return gave, err
}

// enter makes the frame of a callee, with its parameters in the first slots.
func (f *frame) enter(callee *procedure, args arguments, path string) (*frame, error) {
	inner := &frame{
		run: f.run, proc: callee, slots: make([]value.Value, callee.slots),
		depth: f.depth + 1, path: path, held: f.held, guard: f.guard, agent: f.agent, strand: f.strand,
	}
	if f.checked {
		inner.labels = labels{marks: make([]*mark, callee.slots), outer: f.context(), seen: f.seen}
		copy(inner.marks, args.marks)
	}
	for i, param := range callee.Takes {
		var fits bool
		if inner.slots[i], fits = value.Fit(args.values[i], param.Type); !fits && (args.values[i] != nil || callee.kind == air.KindAgent) {
			return nil, mismatch("the parameter `"+param.Name+"` of "+callee.Ref.Name(), param.Type, args.values[i])
		}
	}
	return inner, nil
}

func (f *frame) runBody(callee *procedure, args arguments, path string) (result, error) {
	inner, err := f.enter(callee, args, path)
	var ended bool
	switch {
	case err != nil:
		return result{}, err
	case len(callee.rescues) > 0:
		ended, err = inner.runGuarded()
	default:
		ended, err = callee.body.run(inner)
	}
	gave := result{inner.last.Value, inner.last.mark.and(inner.lasting)}
	switch {
	case err != nil:
		return gave, err
	case !ended && callee.Gives != "":
		// The compiler refuses such a path, but AIR of the first release may have one.
		return result{}, inner.failed(diag.Errorf(errcode.RuntimeFailure, "%s ran to its end without `give`", callee.Ref.Name()).
			Hintf("end every path through it with `give`, and run `touba build`"), callee.site)
	case !ended && f.proc != nil:
		// The last value of a strategy with no `gives` is shown as a run's result, and is no answer to a caller.
		return result{mark: gave.mark}, nil
	case callee.Gives == "":
		return gave, nil
	}
	var fits bool
	if gave.Value, fits = value.Fit(gave.Value, callee.Gives); !fits {
		return result{}, inner.failed(mismatch("the result of "+callee.Ref.Name(), callee.Gives, gave.Value).
			Hintf("give a value of that type on every path, and from a fallback"), callee.site)
	}
	return gave, nil
}

func (f *frame) callTool(tool *procedure, args arguments, at site, path string) (result, error) {
	if tool.Approval != nil {
		// The request and its decision are a step each.
		for range 2 {
			if err := f.step(at); err != nil {
				return result{}, err
			}
		}
	}
	labels, mark, err := f.labelCall(tool, args, at)
	if err != nil {
		return result{}, f.failed(err, at)
	}
	call := &gate.Call{Tool: tool.Callable, Args: args.values, Site: at.traced(), Path: path, Labels: labels}
	if f.proc != nil {
		call.Caller = f.proc.Callable
	}
	if f.agent != nil {
		call.Agent, call.Invocation = f.agent.proc.Callable, f.agent.request.InvocationID
	}
	f.saveStrand()
	outcome, err := f.host.CallTool(f.ctx, call)
	if outcome.Irreversible {
		f.guard.noteIrreversible()
	}
	// Even the failure of a call may tell of what it read, unless it was never made.
	if err = f.failedWith(err, at, outcome.Details); blocked(err) == nil {
		f.see(mark)
	}
	return result{outcome.Value, mark}, err
}

// mismatch reports a value that is not of the type that its place needs.
func mismatch(place string, want value.Type, found value.Value) *diag.Diagnostic {
	if found == nil {
		return diag.Errorf(errcode.RuntimeFailure, "%s must be %s, and has no value", place, want)
	}
	return diag.Errorf(errcode.RuntimeFailure, "%s must be %s, and is %s", place, want, found.Type()).
		Hintf("a bare call passes the caller's values by name, unchecked: pass them with `with`")
}
