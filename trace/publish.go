package trace

import "touba/trace/internal/telemetry"

// publish sends events to telemetry after they are committed, so that telemetry never reports something
// that the store lacks.
func (r *Recorder) publish(run Run, events []Event) {
	stateChanged := run.State != r.stored.State
	if r.store.telemetry == nil || len(events) == 0 && !stateChanged {
		return
	}
	if run.State == Guarded {
		list := make([]telemetry.Event, len(events))
		for i, e := range events {
			list[i] = forTelemetry(e)
		}
		r.store.telemetry.Guarded(run.ID, list, run.Head)
		return
	}
	if r.segment == nil {
		begin := run.UpdatedAt
		if len(events) > 0 {
			begin = events[0].ObservedAt
		}
		r.segment = r.store.telemetry.Begin(run.ID, string(run.Entry), begin)
		for _, link := range r.earlier {
			e, _ := link.Decode() // Continue has verified it.
			r.segment.Recall(forTelemetry(e))
		}
	}
	for _, e := range events {
		r.segment.Observe(forTelemetry(e))
	}
	if run.State != Running && run.State != CancelRequested {
		r.segment.End(telemetry.Ending{State: string(run.State), Reason: run.Reason, StateChanged: stateChanged, Head: run.Head, Events: run.EventCount, At: run.UpdatedAt})
		r.segment = nil
	}
}

func forTelemetry(e Event) telemetry.Event {
	return telemetry.Event{Kind: e.Kind, At: e.ObservedAt, Source: e.Site.Source, Payload: e.Payload}
}
