package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/sandbox"
	"touba/trace/event"
)

// The grants through which a handler can change something outside its sandbox.
var outwardGrants = []air.Capability{air.Network, air.ExternalAPI, air.NetworkLocal, air.FilesystemWrite, air.MemoryWrite}

// The states of a call's effect on the outside world.
const (
	effectNone       = "none"
	effectApplied    = "applied"
	effectNotApplied = "not_applied"
	effectUnknown    = "unknown"
)

// start launches the process once all that leads to it is on the disk, and masks its standard error.
func (p *passage) start(ctx context.Context, dispatching func()) (*sandbox.Result, error) {
	env, err := p.environment()
	if err != nil {
		return nil, err
	}
	result, err := p.launch(ctx, env, func() error {
		dispatching()
		err := p.Trace.Sync()
		p.Started = err == nil
		return err
	})
	if err != nil {
		return nil, p.aboutBinding(err)
	}
	p.started = true
	result.Stderr = []byte(p.Secrets.Mask(string(result.Stderr)))
	return result, nil
}

// callProcess runs a handler that is a process of its own. The reply is nil beside an error.
func (p *passage) callProcess(ctx context.Context, dispatching func()) (*reply, error) {
	result, err := p.start(ctx, dispatching)
	if err != nil {
		return nil, err
	}
	if result.Ending == sandbox.Cancelled {
		return nil, context.Cause(ctx)
	}
	return p.readReply(result)
}

// runHandler starts the handler and reads its answer.
func (p *passage) runHandler(ctx context.Context) error {
	var start time.Time
	call := p.callProcess
	if p.binding.Handler.Kind == manifest.KindMCP {
		call = p.callServer
	}
	reply, err := call(ctx, func() {
		start = time.Now()
		p.Dispatching(Dispatch{p.number, p.effect != nil || p.reachesOutside(), p.effect != nil && p.binding.Effect.RetryMode == "idempotency_key"})
	})
	if !p.started {
		return err
	}
	p.Started = true
	if err == nil {
		err = p.acceptReply(reply)
	}
	status := p.effectStatus(reply)
	p.Irreversible = status == effectApplied || status == effectUnknown

	ending := event.Execution{Phase: "result", Status: "accepted", Result: &event.Result{EffectStatus: status, DurationMS: time.Since(start).Milliseconds()}}
	if reply != nil {
		ending.Receipt = reply.receipt
	}
	if problem, ok := errors.AsType[*diag.Diagnostic](err); ok {
		ending.Status, ending.Code = "refused", problem.Code
		if problem.Code == errcode.ToolHandlerReportedError {
			problem.Hint = cmp.Or(p.refusalHint(reply.refused), problem.Hint)
		}
		problem.Notef(p.bindingPlace("handler"), "the handler is `%s`", p.commandLine())
	} else if err != nil {
		ending.Status = "killed"
	}
	p.recordExecution(ending)
	return err
}

// reachesOutside counts the hosts of a tool that only reads a memory too, since nothing limits what it says to them.
func (p *passage) reachesOutside() bool {
	return p.policy.Unconfined || len(p.policy.Hosts)+len(p.policy.Forwards) > 0 ||
		slices.ContainsFunc(p.binding.Effective(p.Tool.Requires), func(c air.Capability) bool { return slices.Contains(outwardGrants, c) })
}

// effectStatus says what a call that started did to the outside. The reply is nil if there was none that made sense.
func (p *passage) effectStatus(r *reply) string {
	switch {
	case p.effect != nil && r != nil:
		return r.outcome
	case p.effect != nil:
		return effectUnknown
	case p.binding.Effect != nil || !p.reachesOutside():
		return effectNone
	case r == nil:
		return effectUnknown
	case r.ok:
		return effectApplied
	}
	return effectNotApplied
}
