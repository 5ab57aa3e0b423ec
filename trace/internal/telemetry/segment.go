package telemetry

import (
	"cmp"
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"touba/trace/event"
)

// The outcomes of a call, beside the state of a run that cut it short.
const (
	succeeded = "succeeded"
	failed    = "failed"
)

// A Segment is one process's part of one run: a span, with one below it for each call.
// Only one goroutine may use it at a time.
type Segment struct {
	*pipeline
	entry string
	root  *call
	// open holds the calls under way, by path.
	open map[string]*call
	// earlier holds the starts of earlier turns' calls, by path. A replay does not record them again.
	earlier map[string]Event
	// lastFailure is the code of the latest failure.
	lastFailure string
	// executed is false for a turn that only closes a trace, which has no duration.
	executed bool
}

// A call is a span that is still open. One that fails has no event of its own,
// so it ends, at the time of its last event, when something around it does.
type call struct {
	ctx          context.Context
	span         trace.Span
	path, target string
	parent       *call
	children     map[*call]bool
	start, last  time.Time
	// failure is the code of the latest failure in the call's own body.
	failure string
	// lastAttempt is the latest attempt to reach an agent's model.
	lastAttempt Event
}

// An Ending is how a run stood when a process let go of it.
type Ending struct {
	State, Reason, Head string
	// StateChanged is false if the run has stayed in its state, as after a refused resume.
	StateChanged bool
	Events       int
	At           time.Time
}

// Begin opens the span of a run.
func (h *Handle) Begin(runID, entry string, at time.Time) *Segment {
	t := &Segment{pipeline: h.pipeline(), entry: entry, open: map[string]*call{}, earlier: map[string]Event{}}
	t.root = &call{start: at, last: at, children: map[*call]bool{}}
	t.root.ctx, t.root.span = t.tracer.Start(context.WithValue(context.Background(), runIDs{}, runID), strings.TrimSpace("run "+entry),
		trace.WithTimestamp(at), trace.WithAttributes(attribute.String("touba.run_id", runID)))
	return t
}

// Recall takes an event of an earlier turn.
func (t *Segment) Recall(e Event) {
	if event.CallStarted.Is(e.Kind) {
		t.earlier[e.text(event.KeyCallPath)] = e
	}
}

// enclosing returns the innermost open call whose path is, or leads to, the given
// one. A call of an earlier turn gets a new span once something happens in it.
func (t *Segment) enclosing(path string, at time.Time) *call {
	if c := t.open[path]; c != nil {
		return c
	}
	outer := t.root
	if path != "" {
		outer = t.enclosing(path[:max(strings.LastIndexAny(path, "/["), 0)], at)
	}
	if e, ok := t.earlier[path]; ok && t.executed {
		delete(t.earlier, path)
		e.At = at
		return t.start(outer, e)
	}
	return outer
}

// Observe takes the run's next event.
func (t *Segment) Observe(e Event) {
	c := t.root
	if path, inCall := event.CallPath(e.Payload); inCall {
		c = t.enclosing(path, e.At)
	}
	own := c != t.root && c.path == e.text(event.KeyCallPath)
	if own && event.CallStarted.Is(e.Kind) {
		// The same call is made again, so its first try did not succeed.
		t.end(c, failed)
		c = c.parent
	}
	for outer := c; outer != nil; outer = outer.parent {
		outer.last = e.At
	}
	if e.isRefusal() {
		t.refusal(c, e)
	}
	switch e.Kind {
	case string(event.RunStarted), string(event.RunResumed):
		t.executed = true
		t.root.span.SetAttributes(e.attributes(event.KeyAIRDigest, event.KeyManifestDigest, event.KeyLockDigest, event.KeyLock)...)
		t.root.span.SetAttributes(attribute.Bool("touba.resumed", event.RunResumed.Is(e.Kind)))
	case string(event.CallStarted):
		t.start(c, e)
	case string(event.CallCompleted):
		if own {
			c.failure = ""
			t.end(c, succeeded)
		}
	case string(event.ToolExecutionStatus):
		// A process provider has this event too, and no span of its own.
		if own {
			c.span.SetAttributes(e.attributes(event.KeyCallID, event.KeyEffectStatus)...)
			c.failure = e.text(event.KeyCode)
		}
	case string(event.FailureDetected):
		t.lastFailure = e.text(event.KeyRuntimeErrorCode)
		c.failure = t.lastFailure
		t.failures.Add(c.ctx, 1, metric.WithAttributes(e.attributes(event.KeyRuntimeErrorCode, event.KeyFailureFamily)...))
	case string(event.FallbackSelected):
		c.failure = ""
		for child := range c.children {
			t.end(child, failed)
		}
	case string(event.AgentDecisionProviderCallAttempted):
		c.lastAttempt = e
	case string(event.AgentDecisionProviderReturned):
		t.decision(c, e)
	}
}

func (t *Segment) start(parent *call, e Event) *call {
	c := &call{path: e.text(event.KeyCallPath), target: e.text(event.KeyTargetRef), parent: parent, children: map[*call]bool{}, start: e.At, last: e.At}
	c.ctx, c.span = t.tracer.Start(parent.ctx, "call "+c.target, trace.WithTimestamp(e.At), trace.WithAttributes(e.attributesWithSource(event.KeyTargetRef, event.KeyCallPath)...))
	t.open[c.path], parent.children[c] = c, true
	return c
}

// end closes a call, and those within it that never completed.
func (t *Segment) end(c *call, outcome string) {
	for child := range c.children {
		if outcome == succeeded {
			t.end(child, failed)
		} else {
			t.end(child, outcome)
		}
	}
	delete(t.open, c.path)
	delete(c.parent.children, c)

	if c.failure != "" {
		outcome = failed
	}
	about := []attribute.KeyValue{attribute.String("touba.target_ref", c.target), attribute.String("touba.outcome", outcome)}
	if outcome == failed {
		about = append(about, fail(c.span, cmp.Or(c.failure, t.lastFailure, "_OTHER")))
	}
	c.span.SetAttributes(about...)
	c.span.End(trace.WithTimestamp(c.last))
	t.calls.Add(c.ctx, 1, metric.WithAttributes(about...))
	t.callDuration.Record(c.ctx, c.last.Sub(c.start).Seconds(), metric.WithAttributes(about...))
}

// fail marks a span, and returns the attribute that names its error.
func fail(span trace.Span, code string) attribute.KeyValue {
	span.SetStatus(codes.Error, code)
	return attribute.String("error.type", code)
}

func (t *Segment) refusal(c *call, e Event) {
	kind := attribute.String("touba.event", e.Kind)
	about := e.attributesWithSource(event.KeyCode, event.KeyReason, event.KeyStage, event.KeyToolRef, event.KeyTargetRef, event.KeyAgentRef, event.KeyCallerRef, event.KeyMemoryRef, event.KeySecretHandle, event.KeyCallPath)
	_, span := t.tracer.Start(c.ctx, "refusal "+e.Kind, trace.WithTimestamp(e.At), trace.WithAttributes(append(about, kind)...))
	span.SetAttributes(fail(span, cmp.Or(e.text(event.KeyCode), e.text(event.KeyReason), e.Kind)))
	span.End(trace.WithTimestamp(e.At))
	t.refusals.Add(c.ctx, 1, metric.WithAttributes(append(e.attributes(event.KeyCode, event.KeyReason), kind)...))
}

// decision makes the span of one request to an agent's model.
func (t *Segment) decision(agent *call, e Event) {
	about := append(agent.lastAttempt.attributes(event.KeyProvider, event.KeyModel), attribute.String("touba.agent_ref", agent.target))
	_, span := t.tracer.Start(agent.ctx, "decide "+agent.target, trace.WithTimestamp(cmp.Or(agent.lastAttempt.At, e.At)), trace.WithAttributes(about...))
	reply := event.Decode[event.Reply](e.Payload)
	count := func(side string, tokens int64) {
		tokens = max(tokens, 0)
		span.SetAttributes(attribute.Int64("gen_ai.usage."+side+"_tokens", tokens))
		t.tokens.Add(agent.ctx, tokens, metric.WithAttributes(about...), metric.WithAttributes(attribute.String("gen_ai.token.type", side)))
	}
	count("input", reply.InputTokens)
	count("output", reply.OutputTokens)
	if code := e.text(event.KeyCode); code != "" {
		span.SetAttributes(fail(span, code))
	}
	span.End(trace.WithTimestamp(e.At))
}

// End closes the run's span, and every call that is still open.
func (t *Segment) End(e Ending) {
	if e.State == failed {
		t.lastFailure = e.Reason
	}
	for c := range t.root.children {
		t.end(c, e.State)
	}
	about := []attribute.KeyValue{attribute.String("touba.entry_ref", t.entry), attribute.String("touba.state", e.State), attribute.String("touba.reason", e.Reason)}
	span := t.root.span
	span.SetAttributes(about...)
	if e.Head != "" {
		span.SetAttributes(attribute.String("touba.chain_head", e.Head), attribute.Int("touba.event_count", e.Events))
	}
	if e.State == failed || e.State == "refused" || e.State == "interrupted" && e.Reason == "" {
		span.SetAttributes(fail(span, cmp.Or(e.Reason, e.State)))
	}
	span.End(trace.WithTimestamp(e.At))
	if e.StateChanged {
		t.runs.Add(t.root.ctx, 1, metric.WithAttributes(about...))
	}
	if t.executed {
		t.runDuration.Record(t.root.ctx, e.At.Sub(t.root.start).Seconds(), metric.WithAttributes(about...))
	}
}
