package telemetry

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"touba/trace/event"
)

// An Event is as much of a trace's event as telemetry may use. It has no message, which is free text.
type Event struct {
	Kind    string
	At      time.Time
	Source  string
	Payload map[string]any
}

func (e Event) text(key event.Key) string { return key.Text(e.Payload) }

// attributes returns the texts under those keys that the event has. Only keys that are named ever leave the machine.
func (e Event) attributes(keys ...event.Key) (list []attribute.KeyValue) {
	for _, key := range keys {
		if value := e.text(key); value != "" {
			list = append(list, attribute.String("touba."+string(key), value))
		}
	}
	return list
}

// attributesWithSource is attributes, with the event's place in the source.
func (e Event) attributesWithSource(keys ...event.Key) []attribute.KeyValue {
	if e.Source == "" {
		return e.attributes(keys...)
	}
	return append(e.attributes(keys...), attribute.String("touba.source_ref", e.Source))
}

// isRefusal reports whether something was not allowed to happen. A handler that ran and failed is no refusal.
func (e Event) isRefusal() bool {
	if event.ToolExecutionStatus.Is(e.Kind) {
		return e.text(event.KeyPhase) == "dispatch" && e.text(event.KeyStatus) == "refused"
	}
	return strings.Contains(e.Kind, "_refused")
}
