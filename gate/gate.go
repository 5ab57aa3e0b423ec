// Package gate is the only way to a handler. Every call to a tool passes the
// checks of [Gate.Invoke], in their order, and the first that fails refuses it.
//
// A diagnostic's Message goes into the trace, so it never holds a value or a
// handler's words. Those go in its Notes and its Hint, which only the operator sees.
package gate

import (
	"context"
	"sync"
	"sync/atomic"

	"touba/air"
	"touba/flow"
	"touba/internal/value"
	"touba/manifest"
	"touba/sandbox"
	"touba/secrets"
	"touba/supplychain"
	"touba/trace"
	"touba/trace/event"
)

// A Trace takes the gate's events, masks the secrets in them, and makes them durable on demand.
type Trace interface {
	Record(trace.Draft)
	Sync() error
}

// A Gate serves the calls of one run. It is safe for concurrent use.
type Gate struct {
	RunID string
	// Salt goes into each effect id, so that a handler cannot work out the path of its call.
	Salt      string
	Program   *air.Program
	Types     value.Types
	Manifest  *manifest.Manifest
	Policies  *manifest.Policies
	Snapshots *supplychain.Snapshots
	Trace     Trace
	Secrets   *secrets.Vault
	// ShowStderr adds the end of a failed handler's standard error to the failure.
	ShowStderr bool

	// Calls is the number of the last call, from which a resumed run counts on.
	Calls atomic.Int64

	policies sync.Map
	servers  serverPool
	// writers holds a semaphore for each MCP server that can write, by its name.
	writers sync.Map
	// effects guards history, the effects that flow contracts name.
	effects sync.Mutex
	history flow.History
}

// A Call is one use of a tool.
type Call struct {
	Tool *air.Callable
	// Args holds a value for each parameter, or nil where a bare call had none.
	Args []value.Value
	// Caller is nil if the tool is the run's entry.
	Caller *air.Callable
	Site   trace.Site
	// Path tells this call from every other of the run, whatever their order in time.
	Path string
	// Agent is the innermost agent that is active, if any, and Invocation names its invocation.
	Agent      *air.Callable
	Invocation string
	// Attempt counts the earlier starts of this very call, whose outcome was lost.
	Attempt int
	// Labels is nil unless the program is flow-checked.
	Labels *Labels

	// Approve returns nil once a person has approved the call, with its very arguments.
	Approve func(*manifest.Binding, []Ruling) error
	// Dispatching is called before the handler starts. What it records is durable by then.
	Dispatching func(Dispatch)
}

// A Dispatch says what follows if the outcome of a call is lost.
type Dispatch struct {
	Number int64 `json:"number"`
	// Outward says that the handler can change something outside its sandbox.
	Outward bool `json:"outward,omitzero"`
	// Idempotent says that a second attempt with the same effect id changes nothing twice.
	Idempotent bool `json:"idempotent,omitzero"`
}

// An Outcome is what came of a call. It means something beside an error too.
type Outcome struct {
	Value value.Value
	// Started says that the call's dispatch is on the disk, and that its handler was let go.
	Started bool
	// Irreversible says that the call changed the outside world, or may have.
	Irreversible bool
	// Effects says what became of those in the flow contract. It is empty if they were never reserved.
	Effects flow.Outcome
	// Details goes into the event that reports a failure.
	Details event.Details
}

// A passage is one call on its way through the gate.
type passage struct {
	*Gate
	*Call
	Outcome

	binding *manifest.Binding
	// arguments is Args as decoded JSON.
	arguments map[string]any
	policy    sandbox.Policy
	values    []secrets.Value
	number    int64
	callID    string
	effect    *effect
	request   []byte
	started   bool
	reserved  bool
}

// Invoke takes a call through the gate and, if nothing refuses it, runs its
// handler. The caller has checked `uses`, the budgets and the call depth, which
// hold for every callable and not for tools alone.
func (g *Gate) Invoke(ctx context.Context, call *Call) (Outcome, error) {
	p := &passage{Gate: g, Call: call}
	for _, check := range []func(context.Context) error{
		p.findBinding,
		p.checkMemoryAndSecretGrants,
		p.checkMemories,
		p.checkOtherGrants,
		p.checkSecrets,
		p.recordAuthorization,
		p.checkInput,
		p.checkArgumentsForSecrets,
		p.authorize,
		p.buildRequest,
		p.findPolicy,
		p.runHandler,
		p.checkOutput,
	} {
		err := context.Cause(ctx)
		if err == nil || p.started {
			err = check(ctx)
		}
		if err != nil {
			p.recordRefusal(ctx, err)
			p.settleEffects(err)
			return p.Outcome, err
		}
	}
	p.settleEffects(nil)
	return p.Outcome, nil
}

func (p *passage) record(data event.Data) {
	about := event.Process{CallID: p.callID}
	switch ref := p.Tool.Ref; ref.Kind() {
	case air.KindTool:
		about.Tool = ref
	case kindProvider:
		about.Provider = ref
	default:
		about.Server = ref
	}
	if p.Agent != nil {
		about.Agent = p.Agent.Ref
	}
	if p.effect != nil {
		about.Effect = &event.Effect{ID: p.effect.ID, Attempt: p.Attempt}
	}
	p.Trace.Record(trace.NewEvent(p.Site, data.In(about).In(event.Call{Path: p.Path})))
}

func (p *passage) recordExecution(status event.Execution) {
	kind := event.ToolExecutionStatus
	if p.Tool.Ref.Kind() == kindProvider {
		kind = event.ProviderExecutionStatus
	}
	p.record(kind.With(status))
}
