package gate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/mcpdef"
	"touba/internal/value"
	"touba/trace/event"
)

// callServer is what starting a handler is for a tool that an MCP server serves.
// It returns the server's answer as the reply that a handler would have given.
func (p *passage) callServer(ctx context.Context, dispatching func()) (*reply, error) {
	name := p.binding.Handler.Tool
	s, o, err := p.findServer(ctx)
	if err != nil {
		return nil, err
	}
	definition, err := o.definition(mcpdef.Item{Kind: mcpdef.Tool, Name: name})
	if err != nil {
		return nil, err
	}
	input, err := o.input(name)
	if err != nil {
		return nil, err
	}
	arguments, err := p.wireFields(mcpdef.ShapeOf(definition["inputSchema"]), p.Tool.Takes, p.arguments, "$")
	if err == nil {
		err = input.Complete(arguments)
	}
	if err != nil {
		return nil, diag.Errorf(errcode.ToolInputSchemaInvalid, "the arguments of %s do not fit the schema of the MCP tool %q", p.Tool.Ref.Name(), name).
			Notef(diag.Place{}, "%.500s", err.Error()).Hintf("correct the call, or compare the tool with what `touba mcp import` writes for it")
	}
	params := spellExactly(map[string]any{"name": name, "arguments": arguments})
	// JSON in a Text may spell a secret in a way that only now shows.
	if handle := p.Secrets.Find(arguments); handle != "" {
		return nil, diag.Errorf(errcode.SecretValueInToolArguments, "the arguments of %s hold the value of the secret %s", p.Tool.Ref.Name(), handle).
			Hintf(`a server gets a secret from its environment: list the handle under its "secrets"`)
	}

	p.recordExecution(event.Execution{Phase: "dispatch", Status: "accepted", Isolation: new(p.isolation(s.enforcement))})
	dispatching()
	if err := p.Trace.Sync(); err != nil {
		return nil, err
	}
	p.started = true
	// A call that is cancelled ends its server, as it would end a handler.
	defer context.AfterFunc(ctx, s.stop)()
	a, err := s.request(ctx, "tools/call", []byte(params), time.Duration(p.binding.TimeoutMS)*time.Millisecond)
	if err != nil {
		return nil, err
	}
	return p.replyOf(a, definition), nil
}

func (p *passage) replyOf(a answer, definition mcpdef.Definition) *reply {
	failure := func(code, message string) *reply {
		return &reply{fields: map[string]any{"error": map[string]any{"code": code, "message": message}}}
	}
	if a.refusal != nil {
		return failure(fmt.Sprintf("McpError%d", a.refusal.Code), a.refusal.Message)
	}
	var result map[string]any
	_ = decodeExactly(a.data, &result) // It has been decoded once.
	var data any
	switch {
	case result["isError"] == true:
		return failure("McpToolError", textOf(result))
	case p.Tool.Gives == value.TypeText:
		data = textOf(result)
	case result["structuredContent"] != nil:
		data = p.plainValue(mcpdef.ShapeOf(definition["outputSchema"]), p.Tool.Gives, result["structuredContent"])
	}
	return &reply{ok: true, fields: map[string]any{"value": data}}
}

// textOf gives each block of a result on a line of its own: a text as it is, and any other as JSON.
func textOf(result map[string]any) string {
	blocks, _ := result["content"].([]any)
	if len(blocks) == 0 && result["structuredContent"] != nil {
		return spellExactly(result["structuredContent"])
	}
	lines := make([]string, len(blocks))
	for i, block := range blocks {
		fields, _ := block.(map[string]any)
		text, isText := fields["text"].(string)
		if lines[i] = text; !isText || fields["type"] != "text" {
			lines[i] = spellExactly(block)
		}
	}
	return strings.Join(lines, "\n")
}

// wireFields turns arguments or a record, in the form of [value.Plain], into the object that a server expects.
func (p *passage) wireFields(shape *mcpdef.Shape, declared []air.Param, plain map[string]any, path string) (map[string]any, error) {
	object := map[string]any{}
	for _, d := range declared {
		f := shape.Field(d.Name)
		if f == nil {
			return nil, fmt.Errorf("%s: the schema has no %q", path, d.Name)
		}
		data, err := p.wireValue(f.Shape, d.Type, plain[d.Name], path+"."+d.Name)
		if err != nil {
			return nil, err
		}
		if data != nil || f.Required {
			object[f.Key] = data
		}
	}
	return object, nil
}

// wireValue returns nil for an optional with no value.
func (p *passage) wireValue(shape *mcpdef.Shape, t value.Type, plain any, path string) (data any, err error) {
	object, _ := plain.(map[string]any)
	if elem, ok := t.OptionalElem(); ok {
		if object["present"] == false {
			return nil, nil
		}
		return p.wireValue(shape, elem, object["value"], path)
	}
	elem, isList := t.ListElem()
	switch {
	case shape.Kind == mcpdef.JSON && t == value.TypeText:
		if err := decodeExactly([]byte(plain.(string)), &data); err != nil {
			return nil, fmt.Errorf("%s has no .tb type, so its Text holds JSON, and this one does not", path)
		}
		return data, nil
	case shape.Kind == mcpdef.List && isList:
		items := plain.([]any)
		list := make([]any, len(items))
		for i, item := range items {
			if list[i], err = p.wireValue(shape.Elem, elem, item, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return nil, err
			}
		}
		return list, nil
	case shape.Kind == mcpdef.Record && object != nil:
		var fields []air.Param
		for _, f := range p.Types[t].Fields {
			fields = append(fields, air.Param{Name: f.Name, Type: f.Type})
		}
		return p.wireFields(shape, fields, object, path)
	}
	return plain, nil
}

// plainValue is the way back. It passes over keys that the type lacks, and leaves any misfit for the type's own check to name.
func (p *passage) plainValue(shape *mcpdef.Shape, t value.Type, data any) any {
	if elem, ok := t.OptionalElem(); ok {
		if data == nil {
			return map[string]any{"present": false}
		}
		return map[string]any{"present": true, "value": p.plainValue(shape, elem, data)}
	}
	elem, isList := t.ListElem()
	items, _ := data.([]any)
	object, _ := data.(map[string]any)
	switch decl := p.Types[t]; {
	case shape.Kind == mcpdef.JSON && t == value.TypeText:
		return spellExactly(data)
	case shape.Kind == mcpdef.List && isList && items != nil:
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = p.plainValue(shape.Elem, elem, item)
		}
		return list
	case shape.Kind == mcpdef.Record && decl != nil && object != nil:
		fields := map[string]any{}
		for _, d := range decl.Fields {
			f := shape.Field(d.Name)
			if f == nil {
				continue
			}
			// A Text that holds JSON would otherwise take an absent key for null.
			if item, given := object[f.Key]; given || d.Type != value.TypeText {
				fields[d.Name] = p.plainValue(f.Shape, d.Type, item)
			}
		}
		return fields
	}
	return withFloats(data)
}
