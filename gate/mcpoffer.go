package gate

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/mcpdef"
)

// An Offer is what an MCP server may be asked for.
type Offer struct {
	// Pinned is what the lock holds or, with no lock, what the server first said.
	Pinned *mcpdef.Server

	server string
	// differences is where the server now departs from Pinned.
	differences []mcpdef.Difference
	// inputs holds each tool's compiled schema, from its first call on.
	inputs sync.Map
}

// Differs reports whether the server now defines an item otherwise.
func (o *Offer) Differs(item mcpdef.Item) bool {
	return slices.ContainsFunc(o.differences, func(d mcpdef.Difference) bool { return d.Item == item })
}

// Changes returns the refusal for each such item.
func (o *Offer) Changes() (refusals diag.List) {
	for _, d := range o.differences {
		refusals = append(refusals, o.changed(d))
	}
	return refusals
}

// definition returns an item as it is pinned, unless the server now defines it otherwise.
func (o *Offer) definition(item mcpdef.Item) (mcpdef.Definition, error) {
	for _, d := range o.differences {
		if d.Item == item {
			return nil, o.changed(d)
		}
	}
	all := o.Pinned.All(item.Kind)
	if all[item.Name] == nil {
		return nil, diag.Errorf(errcode.McpToolUnknown, "the MCP server %s has no %s %.80q", o.server, item.Kind, item.Name).
			Hintf("`touba lock inspect` lists what it has").Suggest(item.Name, slices.Collect(maps.Keys(all)))
	}
	return all[item.Name], nil
}

// changed keeps the server's new words to the notes, which no model is shown. The name of a new item is such a word.
func (o *Offer) changed(d mcpdef.Difference) *diag.Diagnostic {
	name := o.server
	problem := diag.Errorf(errcode.McpDefinitionChanged, "%s of the MCP server %s %s since it was pinned", d.Item, name, d.Verb())
	switch {
	case d.Kind == mcpdef.Itself:
		problem.Message = fmt.Sprintf("what the MCP server %s says of itself has changed since it was pinned", name)
	case d.Added:
		problem.Message = fmt.Sprintf("the MCP server %s has a %s that is not pinned", name, d.Kind)
	}
	for _, line := range d.Lines {
		problem.Notef(diag.Place{}, "%s", line)
	}
	return problem.Hintf("if the change is meant, run `touba lock create`, and review what `touba lock diff` shows")
}

// input returns the compiled input schema of a pinned tool.
func (o *Offer) input(name string) (*mcpdef.Input, error) {
	if known, ok := o.inputs.Load(name); ok {
		return known.(*mcpdef.Input), nil
	}
	in, err := mcpdef.NewInput(o.Pinned.Tools[name])
	if err != nil {
		return nil, diag.Errorf(errcode.McpProtocolError, "the input schema of %q on the MCP server %s is invalid", name, o.server).
			Notef(diag.Place{}, "%.500s", err.Error()).Hintf("arguments that cannot be checked are not sent: have the server's makers mend it")
	}
	o.inputs.Store(name, in)
	return in, nil
}
