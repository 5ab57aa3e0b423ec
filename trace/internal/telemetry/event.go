package telemetry

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"touba/trace/event"
)

// An Event is the part of a trace event that telemetry may use. The message is left out, because it is
// free text.
type Event struct {
	Kind    string
	At      time.Time
	Source  string
	Payload map[string]any
}

func (e Event) text(key event.Key) string { return key.Text(e.Payload) }

// attributes returns the event's texts under the given keys. Callers name each key, so a new payload key
// never leaves the machine by accident.
func (e Event) attributes(keys ...event.Key) (list []attribute.KeyValue) {
	for _, key := range keys {
		if value := e.text(key); value != "" {
			list = append(list, attribute.String("touba."+string(key), value))
		}
	}
	return list
}

// attributesWithSource is like attributes, and adds the event's source position.
func (e Event) attributesWithSource(keys ...event.Key) []attribute.KeyValue {
	if e.Source == "" {
		return e.attributes(keys...)
	}
	return append(e.attributes(keys...), attribute.String("touba.source_ref", e.Source))
}

// isRefusal reports whether the event records that something was not allowed. A handler that ran and
// failed is not a refusal.
func (e Event) isRefusal() bool {
	if event.ToolExecutionStatus.Is(e.Kind) {
		return e.text(event.KeyPhase) == "dispatch" && e.text(event.KeyStatus) == "refused"
	}
	return strings.Contains(e.Kind, "_refused")
}
