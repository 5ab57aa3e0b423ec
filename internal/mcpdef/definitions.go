// Package mcpdef handles the definitions that an MCP server publishes: its tools, prompts and resource
// templates. It compares them with those that a lock pins (definitions.go), completes and validates a call's
// arguments (input.go), and maps a JSON Schema to .tb types (shape.go).
//
// Every definition is untrusted input. No schema can make this package open a file or a connection.
package mcpdef

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"touba/internal/jsonenc"
)

// A Definition is one tool, prompt or resource template, with every key that the server gave it.
type Definition = map[string]any

// A Server is everything that a server publishes before any call. Its resources are data, and are not included.
type Server struct {
	// Client holds the capabilities that the server was offered, because its lists may depend on them.
	Client       map[string]any `json:"client_capabilities"`
	Instructions string         `json:"instructions,omitempty"`
	HasResources bool           `json:"has_resources,omitzero"`
	// Tools and Prompts are keyed by name, and Templates by URI template.
	Tools     map[string]Definition `json:"tools,omitempty"`
	Prompts   map[string]Definition `json:"prompts,omitempty"`
	Templates map[string]Definition `json:"resource_templates,omitempty"`
}

// An Item identifies one part of a server. An item of the kind [Itself] has no name.
type Item struct{ Kind, Name string }

// The kinds of item.
const (
	Itself   = "server"
	Tool     = "tool"
	Prompt   = "prompt"
	Template = "resource template"
)

func (i Item) String() string {
	if i.Kind == Itself {
		return "the server"
	}
	return fmt.Sprintf("the %s %q", i.Kind, i.Name)
}

// A Difference is one item that differs between two versions of a server.
type Difference struct {
	Item
	Added, Removed bool
	// Lines shows each changed value with its key. The values are the server's own text.
	Lines []string
}

// Verb describes the change.
func (d Difference) Verb() string {
	switch {
	case d.Added:
		return "is new"
	case d.Removed:
		return "is gone"
	}
	return "has changed"
}

// Compare returns the items that differ, in a fixed order. Nil is a server that offers nothing.
func Compare(was, now *Server) (differences []Difference) {
	add := func(item Item, a, b Definition) {
		if !reflect.DeepEqual(a, b) {
			d := Difference{Item: item, Added: a == nil, Removed: b == nil}
			if !d.Removed {
				d.Lines = diffLines("", a, b)
			}
			differences = append(differences, d)
		}
	}
	add(Item{Kind: Itself}, was.header(), now.header())
	for _, kind := range []string{Tool, Prompt, Template} {
		a, b := was.All(kind), now.All(kind)
		for _, name := range keysOf(a, b) {
			add(Item{kind, name}, a[name], b[name])
		}
	}
	return differences
}

// All returns the definitions of one kind.
func (s *Server) All(kind string) map[string]Definition {
	if s == nil {
		return nil
	}
	return map[string]map[string]Definition{Tool: s.Tools, Prompt: s.Prompts, Template: s.Templates}[kind]
}

func (s *Server) header() Definition {
	if s == nil {
		return nil
	}
	return Definition{"client_capabilities": jsonenc.Text(s.Client), "instructions": s.Instructions, "has_resources": s.HasResources}
}

// diffLines compares nested objects key by key, so that a reviewer cannot overlook a change within a long value.
func diffLines(path string, was, now map[string]any) (found []string) {
	for _, key := range keysOf(was, now) {
		a, had := was[key]
		b, has := now[key]
		at := path + key
		if !identifier().MatchString(key) {
			at = path + strconv.Quote(key)
		}
		objectA, _ := a.(map[string]any)
		objectB, _ := b.(map[string]any)
		switch {
		case had == has && reflect.DeepEqual(a, b):
		case objectA != nil && objectB != nil:
			found = append(found, diffLines(at+".", objectA, objectB)...)
		default:
			if had {
				found = append(found, "- "+at+": "+jsonenc.Text(a))
			}
			if has {
				found = append(found, "+ "+at+": "+jsonenc.Text(b))
			}
		}
	}
	return found
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
