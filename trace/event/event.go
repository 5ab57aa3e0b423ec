// Package event lists the kinds of event that a trace can hold, and the payload
// of each. A kind is a constant whose type names its payload, so an event with
// an unknown kind, an unknown key or another kind's payload does not compile:
//
//	data := event.CallStarted.With(event.Target{Ref: callee}).In(event.Call{Path: path})
//
// The names of the kinds and the JSON keys are a stored format, and never change.
// A trace that is read back holds plain strings and maps, so that events of
// other versions can still be verified and printed.
//
// A payload holds references, names, counts and digests. It never holds
// arguments, results or a handler's output, because traces are exported.
package event

import (
	"maps"
	"reflect"
	"strings"

	"touba/air"
	"touba/internal/diag"
)

// A Kind is the name of a kind of event whose payload has the type P.
type Kind[P any] string

// With returns the data of an event of this kind.
func (k Kind[P]) With(payload P) Data {
	d := Data{string(k), map[string]any{}}
	addFields(d.payload, reflect.ValueOf(payload))
	return d
}

// Is reports whether a stored event's kind is this one.
func (k Kind[P]) Is(kind string) bool { return string(k) == kind }

// Data is the kind and the payload of one event. Only [Kind.With] makes it.
type Data struct {
	kind    string
	payload map[string]any
}

// In returns a copy of the data with the keys of a scope added.
func (d Data) In(s Scope) Data {
	d.payload = maps.Clone(d.payload)
	addFields(d.payload, reflect.ValueOf(s))
	return d
}

// Without returns a copy of the data with the keys of a scope removed.
func (d Data) Without(s Scope) Data {
	keys := map[string]any{}
	addFields(keys, reflect.ValueOf(s))
	d.payload = maps.Clone(d.payload)
	for key := range keys {
		delete(d.payload, key)
	}
	return d
}

// Masked returns a copy of the data in which mask has replaced each value.
//
// The call path, references and error codes are left as they are. They come from
// the program and from touba, never from data, and a resume and an audit have to
// match them exactly, even if a short secret happens to be part of one.
func (d Data) Masked(mask func(any) any) Data {
	d.payload = maps.Clone(d.payload)
	for key, value := range d.payload {
		switch value.(type) {
		case air.Ref, []air.Ref, diag.Code, int, int64, bool:
		default:
			if Key(key) != KeyCallPath {
				d.payload[key] = mask(value)
			}
		}
	}
	return d
}

// Kind returns the name of the kind.
func (d Data) Kind() string { return d.kind }

// Payload returns the payload by its JSON keys. The caller must not change it.
func (d Data) Payload() map[string]any { return d.payload }

// addFields copies a struct's fields into a map, under their JSON keys. It follows the JSON rules for the
// two features that payloads use: an embedded struct adds its own fields unless it is a nil pointer, and
// "omitzero" leaves out a zero value.
func addFields(to map[string]any, from reflect.Value) {
	for i := range from.NumField() {
		field, value := from.Type().Field(i), from.Field(i)
		key, optional := strings.CutSuffix(field.Tag.Get("json"), ",omitzero")
		if optional && value.IsZero() {
			continue
		}
		value = reflect.Indirect(value)
		if !field.Anonymous {
			to[key] = value.Interface()
		} else if value.IsValid() {
			addFields(to, value)
		}
	}
}
