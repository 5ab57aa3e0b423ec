package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
)

// Constraints maps a dotted path in a payload, or "$" for all of it, to the rule for the value there.
type Constraints map[string]Rule

// A Rule holds the operators for one value. Bounds are inclusive.
type Rule struct {
	NonEmpty      *bool    `json:"non_empty,omitzero"`
	MaxLength     *int64   `json:"max_length,omitzero"`
	Min           *float64 `json:"min,omitzero"`
	Max           *float64 `json:"max,omitzero"`
	AllowedValues []any    `json:"allowed_values,omitzero"`
	MinItems      *int64   `json:"min_items,omitzero"`
	MaxItems      *int64   `json:"max_items,omitzero"`
}

func (m *Manifest) checkConstraints(tool air.Ref, side string, constraints Constraints) (problems diag.List) {
	for _, path := range slices.Sorted(maps.Keys(constraints)) {
		r := constraints[path]
		if r.Min != nil && r.Max != nil && *r.Min > *r.Max || r.MinItems != nil && r.MaxItems != nil && *r.MinItems > *r.MaxItems {
			problems = append(problems, m.errorf(errcode.ManifestInvalid, tool, []string{"payload_constraints", side, path},
				"the lower bound of %q is above its upper bound", path).Hintf("no value could pass: swap them"))
		}
	}
	return problems
}

// CheckInput checks a call's arguments, as decoded JSON, against the tool's constraints. It returns the path of the first
// value that breaks one, and the refusal. The refusal never quotes the value, which may be confidential.
func (m *Manifest) CheckInput(tool air.Ref, arguments map[string]any) (path string, err error) {
	return m.checkPayload(tool, "input", m.Bindings[tool].Constraints.Input, arguments)
}

// CheckOutput is [Manifest.CheckInput] for a call's result.
func (m *Manifest) CheckOutput(tool air.Ref, result any) (path string, err error) {
	return m.checkPayload(tool, "output", m.Bindings[tool].Constraints.Output, result)
}

func (m *Manifest) checkPayload(tool air.Ref, side string, constraints Constraints, payload any) (string, error) {
	for _, path := range slices.Sorted(maps.Keys(constraints)) {
		value := payload
		if path != "$" {
			for name := range strings.SplitSeq(path, ".") {
				object, _ := value.(map[string]any)
				value = object[name]
			}
		}
		if violation := constraints[path].violation(value); violation != "" {
			return path, m.errorf(errcode.ToolPayloadConstraintViolation, tool, []string{"payload_constraints", side, path},
				"the %s of %s breaks a constraint: %q %s", side, tool.Name(), path, violation).
				Hintf(`correct the value, or the rule in the binding's "payload_constraints"`)
		}
	}
	return "", nil
}

// violation says how a value breaks the rule, or returns "".
func (r Rule) violation(data any) string {
	text, isText := data.(string)
	number, isNumber := data.(float64)
	list, isList := data.([]any)
	_, isBoolean := data.(bool)
	blank := func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }
	switch {
	case data == nil:
		return "is missing"
	case !isText && (r.NonEmpty != nil || r.MaxLength != nil):
		return "is not text"
	case !isNumber && (r.Min != nil || r.Max != nil):
		return "is not a number"
	case !isList && (r.MinItems != nil || r.MaxItems != nil):
		return "is not a list"
	case r.NonEmpty != nil && *r.NonEmpty && strings.TrimFunc(text, blank) == "":
		return "is empty or blank (non_empty)"
	case r.MaxLength != nil && int64(len(utf16.Encode([]rune(text)))) > *r.MaxLength:
		return fmt.Sprintf("is longer than %d (max_length)", *r.MaxLength)
	case r.Min != nil && number < *r.Min:
		return fmt.Sprintf("is below %s (min)", value.Encode(value.Float(*r.Min)))
	case r.Max != nil && number > *r.Max:
		return fmt.Sprintf("is above %s (max)", value.Encode(value.Float(*r.Max)))
	case r.MinItems != nil && int64(len(list)) < *r.MinItems:
		return fmt.Sprintf("has fewer than %d items (min_items)", *r.MinItems)
	case r.MaxItems != nil && int64(len(list)) > *r.MaxItems:
		return fmt.Sprintf("has more than %d items (max_items)", *r.MaxItems)
	case r.AllowedValues != nil && (!isText && !isNumber && !isBoolean || !slices.Contains(r.AllowedValues, data)):
		return "is none of its allowed_values"
	}
	return ""
}
