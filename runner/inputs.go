package runner

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/strictjson"
)

func checkInputsJSON(o *Options) error {
	_, err := parseInputs(o.Inputs)
	return err
}

func parseInputs(data []byte) (map[string]any, error) {
	if data == nil {
		return map[string]any{}, nil
	}
	doc, err := strictjson.ParseValue("inputs", data, errcode.InputsInvalid)
	if err != nil {
		return nil, err
	}
	object, ok := doc.Root.(map[string]any)
	if !ok {
		return nil, doc.Errorf(nil, "the inputs are not a JSON object").Hintf(`key them by parameter name, as in {"name": "Ada"}`)
	}
	return object, nil
}

// entryArguments matches the inputs with the entry's parameters, exactly. Its
// messages go into the trace, so only hints quote a value.
func entryArguments(entry *air.Callable, types air.Types, o *Options) ([]air.Value, error) {
	inputs, err := parseInputs(o.Inputs)
	if err != nil {
		return nil, err
	}
	name := entry.Ref.Name()
	var names, signature []string
	for _, p := range entry.Takes {
		names, signature = append(names, p.Name), append(signature, p.Name+" as "+p.Type.String())
	}

	var problems diag.List
	refuse := func(format string, args ...any) *diag.Diagnostic {
		problems = append(problems, diag.Errorf(errcode.EntryInputSchemaInvalid, format, args...))
		return problems[len(problems)-1]
	}
	// A parameter that a misspelt name seems to mean is not also reported as missing.
	meant := map[string]bool{}
	for _, given := range slices.Concat(slices.Sorted(maps.Keys(inputs)), slices.Sorted(maps.Keys(o.TextInputs))) {
		if !slices.Contains(names, given) {
			refuse("%s has no parameter %.64q", name, given).
				Hintf("it takes %s", cmp.Or(strings.Join(signature, ", "), "none")).Suggest(given, names)
			meant[diag.Nearest(given, names)] = true
		}
	}
	args := make([]air.Value, len(entry.Takes))
	for i, p := range entry.Takes {
		data, inJSON := inputs[p.Name]
		typed, inText := o.TextInputs[p.Name]
		var bad *air.Mismatch
		switch {
		case inJSON && inText:
			refuse("the input `%s` is given twice", p.Name).Hintf("give it with --input or in --inputs-json, not both")
			continue
		case !inJSON && !inText && meant[p.Name]:
			continue
		case !inJSON && !inText && p.Type == air.TypeApproval:
			refuse("%s takes `%s` as Approval, which no input can be, so a run cannot start there", name, p.Name).Hintf(air.ApprovalHint)
			continue
		case !inJSON && !inText:
			refuse("%s takes `%s` as %s, and no such input is given", name, p.Name, p.Type).Hintf("add --input %s=%s", p.Name, example(p.Type, types))
			continue
		case inText:
			data, bad = readTyped(typed, p.Type, types)
		}
		if bad == nil {
			args[i], bad = types.Decode(p.Type, data)
		}
		if bad != nil {
			refuse("the input `%s%s` %s", p.Name, bad.Path, bad.Problem).
				Hintf("%s", cmp.Or(bad.Hint, "for example, --input "+p.Name+"="+example(p.Type, types)))
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return args, nil
}

var (
	numberForms = map[air.Type]*regexp.Regexp{
		air.TypeFloat: regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`),
		// No fraction may round away. Where a dot groups thousands, "1.000" is no 1.
		air.TypeInt: regexp.MustCompile(`^[+-]?\d+(\.00?)?([eE]\+?\d+)?$`),
	}
	writtenOptional = regexp.MustCompile(`^\{\s*"(present|value)"\s*:`)
)

// readTyped turns what a person typed into decoded JSON, by the type that is
// wanted. It never guesses: "1,000" and "01/02/2024" are refused.
func readTyped(typed string, t air.Type, types air.Types) (any, *air.Mismatch) {
	text, err := files.Text([]byte(typed))
	if err != nil {
		return nil, &air.Mismatch{Problem: "is not UTF-8", Hint: "check the encoding of the terminal or the script"}
	}
	word := strings.TrimSpace(string(text))
	elem, isOptional := t.OptionalElem()
	decl := types[t]
	switch {
	case t == air.TypeText:
		return typed, nil
	case isOptional && !writtenOptional.MatchString(word):
		value, bad := readTyped(typed, elem, types)
		if bad != nil {
			bad.Hint = "for example, " + example(t, types)
		}
		return map[string]any{"present": true, "value": value}, bad
	case t == air.TypeDate:
		return word, nil
	case decl != nil && decl.Members != nil:
		return strings.TrimPrefix(word, t.String()+"."), nil
	case t == air.TypeBoolean && (strings.EqualFold(word, "true") || strings.EqualFold(word, "false")):
		return strings.EqualFold(word, "true"), nil
	case t == air.TypeBoolean:
		return nil, &air.Mismatch{Problem: "must be true or false"}
	case numberForms[t] != nil:
		number, err := strconv.ParseFloat(word, 64)
		if err != nil || !numberForms[t].MatchString(word) {
			return nil, &air.Mismatch{Problem: "must be " + t.String(), Hint: "write digits with no grouping or unit, as in " + example(t, types)}
		}
		return number, nil
	}
	doc, err := strictjson.ParseValue("", []byte(word), errcode.EntryInputSchemaInvalid)
	if err != nil {
		return nil, &air.Mismatch{
			Problem: "must be " + t.String() + ", written as JSON",
			Hint:    diag.From(err, errcode.EntryInputSchemaInvalid).Message + "; quote it for the shell, as in " + example(t, types),
		}
	}
	return doc.Root, nil
}

// example returns something that --input takes for the type.
func example(t air.Type, types air.Types) string {
	if elem, ok := t.OptionalElem(); ok {
		return example(elem, types) + ` (or '{"present": false}' for none)`
	}
	if elem, ok := t.ListElem(); ok {
		return "'[" + map[air.Type]string{air.TypeText: `"a", "b"`, air.TypeInt: "1, 2", air.TypeFloat: "1.5, 2"}[elem] + "]'"
	}
	switch decl := types[t]; {
	case decl != nil && decl.Members != nil:
		return decl.Members[0]
	case decl != nil:
		return `'{"` + decl.Fields[0].Name + `": …}'`
	}
	return map[air.Type]string{
		air.TypeText: "VALUE", air.TypeBoolean: "true", air.TypeInt: "1200", air.TypeFloat: "1200.5", air.TypeDate: "2030-12-31",
	}[t]
}
