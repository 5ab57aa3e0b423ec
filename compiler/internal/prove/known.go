package prove

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"touba/air"
	"touba/flow"
	"touba/internal/opcode"
	"touba/internal/value"
)

// This file follows texts that are written out, as far as they can become the readers of a rule.

// mostKnown bounds the texts and the fields that are followed in one value.
const mostKnown = 256

// A known holds what is written out of a value: under "" for the value itself, and under ".field" for its parts.
type known map[string]texts

// Texts are a Text, or the elements of a list. An open list has others too.
type texts struct {
	items []string
	open  bool
}

func quoted(items []string) string { return fmt.Sprintf("%q", items) }

func (k known) String() string {
	var b strings.Builder
	for _, path := range slices.Sorted(maps.Keys(k)) {
		fmt.Fprint(&b, path, quoted(k[path].items), k[path].open)
	}
	return b.String()
}

// field returns what is known of one field of a record.
func (k known) field(name string) known {
	part := known{}
	for path, t := range k {
		if rest, ok := strings.CutPrefix(path, "."+name); ok && (rest == "" || rest[0] == '.') {
			part[rest] = t
		}
	}
	return part
}

func knownOf(e *air.Expr, locals map[string]known) known {
	switch e.Op {
	case opcode.Literal:
		if text, ok := e.Value.(string); ok && e.Type == value.TypeText {
			return known{"": {items: []string{text}}}
		}
	case opcode.Local:
		return locals[e.Name]
	case opcode.Field:
		return knownOf(e.Args[0], locals).field(e.Name)
	case opcode.List, opcode.Concat:
		var list texts
		for _, arg := range e.Args {
			part, ok := knownOf(arg, locals)[""]
			if ok = ok && len(list.items)+len(part.items) <= mostKnown; ok {
				list.items = append(list.items, part.items...)
			}
			list.open = list.open || part.open || !ok
		}
		return known{"": list}
	case opcode.Record, opcode.Copy:
		return knownRecord(e, locals)
	}
	return nil
}

func knownRecord(e *air.Expr, locals map[string]known) known {
	record := known{}
	if e.Op == opcode.Copy {
		maps.Copy(record, knownOf(e.Args[0], locals))
	}
	for _, f := range e.Fields {
		for path := range record.field(f.Name) {
			delete(record, "."+f.Name+path)
		}
		if part := knownOf(f.Value, locals); len(record)+len(part) <= mostKnown {
			for path, t := range part {
				record["."+f.Name+path] = t
			}
		}
	}
	return record
}

// readersIn returns the readers in a call's arguments. What is not written out is [flow.Unknown]
// or, for a worst label, nobody. A path whose readers are written out and invalid is given to refused.
func readersIn(callee *air.Callable, args []known, nobody bool, refused func(path string)) air.ReaderSource {
	return func(path string) (flow.Readers, error) {
		param, _, _ := strings.Cut(path, ".")
		written := texts{open: true}
		if t, ok := args[callee.ParamIndex(param)][path[len(param):]]; ok {
			written = t
		}
		readers, err := flow.PlainReaders(written.items...)
		if err != nil && (len(written.items) > 0 || !written.open) {
			refused(path)
		}
		if (err != nil || written.open) && !nobody {
			readers = readers.Union(flow.Unknown(path))
		}
		return readers, nil
	}
}

// want marks a name whose text can become a reader, and with it those that it comes from.
// Following only these keeps other texts from telling chains of callers apart.
func (u *unit) want(name string) {
	if u.wanted[name] {
		return
	}
	if u.wanted == nil {
		u.wanted = map[string]bool{}
	}
	u.wanted[name] = true
	for _, e := range u.bindings[name] {
		eachLocal(e, u.want)
	}
	i := u.ParamIndex(name)
	for _, s := range u.callers {
		switch {
		case i < 0:
			return
		case s.args == nil:
			s.owner.want(name)
		default:
			eachLocal(s.args[i].Value, s.owner.want)
		}
	}
}

func (u *unit) wantReaders() {
	if u.Flow == nil || u.Ref.Kind() != air.KindTool {
		return
	}
	paths := u.Flow.RequiresAudience.Params
	if u.Flow.Delta != nil {
		paths = slices.Concat(paths, u.Flow.Delta.Audience.Params)
	}
	for _, path := range paths {
		param, _, _ := strings.Cut(path, ".")
		u.want(param)
	}
}

// eachLocal visits the names that an expression takes from its body, which the variable of a comprehension is not.
func eachLocal(e *air.Expr, visit func(string)) {
	if e == nil {
		return
	}
	if e.Op == opcode.Local {
		visit(e.Name)
	}
	for i, arg := range e.Args {
		if e.Op != opcode.Each || i == 0 {
			eachLocal(arg, visit)
			continue
		}
		eachLocal(arg, func(name string) {
			if name != e.Name {
				visit(name)
			}
		})
	}
	for _, f := range e.Fields {
		eachLocal(f.Value, visit)
	}
}
