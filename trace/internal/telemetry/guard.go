package telemetry

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"touba/trace/event"
)

// Guarded sends a span for each event of one commit to a guarded run. Such a run never ends, so it has no
// root span, and its spans share only a trace id.
func (h *Handle) Guarded(runID string, events []Event, head string) {
	p := h.pipeline()
	ctx := context.WithValue(context.Background(), runIDs{}, runID)
	for i, e := range events {
		kind := attribute.String("touba.event", e.Kind)
		about := append(e.attributes(event.KeyToolRef, event.KeyCallID, event.KeyChildID, event.KeyCode, event.KeyReason, event.KeyOutcome, event.KeyDelivery, event.KeyPart, event.KeyPolicyDigest),
			kind, attribute.String("touba.run_id", runID))
		if i == len(events)-1 {
			about = append(about, attribute.String("touba.chain_head", head))
		}
		_, span := p.tracer.Start(ctx, "guard "+e.Kind, trace.WithTimestamp(e.At), trace.WithAttributes(about...))
		// An agent can invent any number of tool names, which would create as many metric series. So only tools
		// that have a contract are counted by name.
		counted := append(e.attributes(event.KeyCode), kind)
		if e.text(event.KeyCode) == "" {
			counted = append(counted, e.attributes(event.KeyToolRef)...)
		}
		p.guardEvents.Add(ctx, 1, metric.WithAttributes(counted...))
		if e.isRefusal() {
			span.SetAttributes(fail(span, cmp.Or(e.text(event.KeyCode), e.text(event.KeyReason), e.Kind)))
			p.refusals.Add(ctx, 1, metric.WithAttributes(append(e.attributes(event.KeyCode, event.KeyReason), kind)...))
		}
		span.End(trace.WithTimestamp(e.At))
	}
}
