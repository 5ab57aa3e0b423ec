package interp

import (
	"cmp"
	"slices"
	"strings"

	"touba/air"
	"touba/gate/provider"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
)

// This file is the border between a model's JSON and the program's values.

const referencePrefix = "opaque:"

// With opaque references, a short text under one of these names is the user's own request, and stays readable.
var intentNames = []string{"goal", "user_goal", "request", "user_request", "task", "objective"}

const longestIntent = 2000

// describe fills in the parts of the request that stay the same for the whole invocation.
func (a *invocation) describe() error {
	agent, r := a.proc, &a.request
	r.RunID = a.RunID
	r.Agent = provider.Agent{Ref: string(agent.Ref), Name: agent.Ref.Name(), Responsibility: agent.Responsibility, Signature: a.signature(agent)}
	r.Opaque = a.provider.ContentMode == "opaque_refs"
	r.References = r.Opaque || a.checked
	for _, ref := range agent.Uses {
		callee := a.procedures[ref]
		c := provider.Capability{
			Ref: string(ref), Kind: string(callee.kind), Name: ref.Name(), Description: cmp.Or(callee.Description, callee.Responsibility),
			Signature: a.signature(callee), Secrets: callee.Secrets,
		}
		if c.Description == "" {
			return diag.Errorf(errcode.AgentCapabilityDescriptionRequired, "%s has no description, so the model of %s cannot know what it does", c.Name, r.Agent.Name).
				Notef(callee.site.place, "it is declared here").Hintf("add a `description` line to %s", c.Name)
		}
		c.Description += describeContract(callee.Flow)
		for _, need := range callee.Requires {
			c.Requires = append(c.Requires, string(need))
		}
		for _, m := range callee.Memories {
			c.Memories = append(c.Memories, provider.Memory{Ref: string(m.Ref), Access: m.Access})
		}
		r.Capabilities = append(r.Capabilities, c)
	}
	r.Inputs = map[string]any{}
	for i, param := range agent.Takes {
		text, isText := a.slots[i].(value.Text)
		intent := isText && slices.Contains(intentNames, param.Name) && len([]rune(text)) <= longestIntent
		r.Inputs[param.Name] = a.present(result{Value: a.slots[i]}, "runtime_input/"+param.Name, r.Opaque && !intent)
	}
	return nil
}

// present returns what the model sees of a value: a reference to it, or the value, which narrows the agent.
func (a *invocation) present(r result, name string, hide bool) any {
	if !hide {
		a.outer = a.outer.and(r.mark)
		a.approvals = append(a.approvals, value.Approvals(r.Value)...)
		return value.Plain(r.Value)
	}
	ref := provider.Reference{Ref: referencePrefix + name, Summary: "a hidden " + r.Type().String()}
	ref.Metadata.Kind = r.Type().String()
	a.hidden[ref.Ref] = r
	return ref
}

// read turns what the model wrote into a value of a type. It has the agent's mark, and that of a reference if it is one.
func (a *invocation) read(t value.Type, data any) (r result, bad *value.Mismatch) {
	object, _ := data.(map[string]any)
	name, _ := object["ref"].(string)
	if !a.request.References || !strings.HasPrefix(name, referencePrefix) {
		r.Value, bad = a.types.Decode(t, data, a.approvals...)
	} else if fitted, fits := value.Fit(a.hidden[name].Value, t); fits {
		r = result{fitted, a.hidden[name].mark}
	} else {
		bad = &value.Mismatch{Problem: "is no reference to " + t.String() + " that the model was given"}
	}
	r.mark = r.mark.and(a.context())
	return r, bad
}

// arguments reads a selection's arguments: an object, a list in the order of
// the parameters, or none, which passes the agent's own inputs by name.
func (a *invocation) arguments(callee *procedure, given any) (args arguments, err error) {
	invalid := func(format string, args ...any) error {
		return diag.Errorf(errcode.AgentCapabilityArgumentsInvalid, "%s called %s with arguments that do not fit: "+format, append([]any{a.proc.Ref.Name(), callee.Ref.Name()}, args...)...).
			Hintf("say in the `description` of %s what it takes, or choose a model that keeps to a schema", callee.Ref.Name())
	}
	named, isObject := given.(map[string]any)
	listed, isList := given.([]any)
	if given != nil && (!isObject && !isList || len(named)+len(listed) > len(callee.Takes)) {
		return args, invalid("they are not an object or a list of its %d parameters", len(callee.Takes))
	}
	for i, param := range callee.Takes {
		data, found := named[param.Name]
		if i < len(listed) {
			data, found = listed[i], true
		}
		if own := slices.IndexFunc(a.proc.Takes, func(p air.Param) bool { return p.Name == param.Name }); given == nil && own >= 0 {
			if fitted, fits := value.Fit(a.slots[own], param.Type); fits {
				args.values, args.marks = append(args.values, fitted), append(args.marks, a.context())
				continue
			}
		}
		if !found {
			return args, invalid("there is no %s for `%s`", param.Type, param.Name)
		}
		arg, bad := a.read(param.Type, data)
		if bad != nil {
			return args, invalid("`%s%s` %s", param.Name, bad.Path, bad.Problem)
		}
		args.values, args.marks = append(args.values, arg.Value), append(args.marks, arg.mark)
	}
	return args, nil
}

func (p *Program) signature(c *procedure) (s provider.Signature) {
	for _, param := range c.Takes {
		s.Takes = append(s.Takes, p.slot(param.Name, param.Type))
	}
	if c.Gives != "" {
		s.Gives = p.slot("", c.Gives)
	}
	return s
}

func (p *Program) slot(name string, t value.Type) provider.Slot {
	records := mostSchemaRecords
	return provider.Slot{Name: name, Type: t.String(), Schema: p.schema(t, nil, &records)}
}

// mostSchemaRecords bounds one schema, since records that share their parts grow fast when written out.
const mostSchemaRecords = 200

var scalarSchemas = map[value.Type]string{value.TypeText: "string", value.TypeDate: "string", value.TypeBoolean: "boolean", value.TypeInt: "integer", value.TypeFloat: "number"}

// schema returns the JSON Schema of a type, with no "$ref", which not every server
// resolves. It only guides the model: [value.Types.Decode] is what checks.
func (p *Program) schema(t value.Type, within []value.Type, records *int) map[string]any {
	if elem, ok := t.ListElem(); ok {
		return map[string]any{"type": "array", "items": p.schema(elem, within, records)}
	}
	if elem, ok := t.OptionalElem(); ok {
		return map[string]any{
			"type": "object", "description": `{"present": false}, or {"present": true, "value": …}`, "required": []string{"present"},
			"properties": map[string]any{"present": map[string]any{"type": "boolean"}, "value": p.schema(elem, within, records)},
		}
	}
	decl := p.types[t]
	switch {
	case t == value.TypeDate:
		return map[string]any{"type": "string", "format": "date"}
	case decl == nil:
		return map[string]any{"type": scalarSchemas[t]}
	case decl.Members != nil:
		return map[string]any{"type": "string", "enum": decl.Members}
	case slices.Contains(within, t) || *records == 0:
		return map[string]any{"type": "object", "description": "a " + t.String()}
	}
	*records--
	properties, names := map[string]any{}, []string{}
	for _, f := range decl.Fields {
		properties[f.Name], names = constrain(p.schema(f.Type, append(within, t), records), f), append(names, f.Name)
	}
	return map[string]any{"type": "object", "title": t.String(), "properties": properties, "required": names, "additionalProperties": false}
}

func constrain(schema map[string]any, f *value.Field) map[string]any {
	if f.Format != "" {
		schema["pattern"] = "^[0-9]+$"
	}
	if f.Length != nil && f.Type == value.TypeText {
		schema["minLength"], schema["maxLength"] = f.Length[0], f.Length[1]
	} else if f.Length != nil {
		schema["minItems"], schema["maxItems"] = f.Length[0], f.Length[1]
	}
	if f.Min != nil {
		schema["minimum"] = *f.Min
	}
	if f.Max != nil {
		schema["maximum"] = *f.Max
	}
	return schema
}
