// Package schema implements the subset of JSON Schema that describes a tool's arguments or a child
// agent's answer.
//
// [Parse] accepts only the keywords that are fields of [Schema], so a schema has no references and no
// keyword is silently ignored. [Schema.Validate] has the jsonschema library check a value. Numbers are
// compared as the decimals that are written, without rounding.
package schema

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v5"

	"touba/flow/internal/jsonvalue"
	"touba/internal/lazy"
)

// A Schema is a parsed schema. Unlike in standard JSON Schema, an object may have only the listed
// properties unless AdditionalProperties is true. A tool therefore cannot be given an argument, such
// as a second recipient, that its contract does not check.
type Schema struct {
	Type                 string             `json:"type,omitempty"`
	Description          string             `json:"description,omitempty"`
	Properties           map[string]*Schema `json:"properties,omitempty"`
	Required             []string           `json:"required,omitempty"`
	AdditionalProperties bool               `json:"additionalProperties,omitzero"`
	Items                *Schema            `json:"items,omitzero"`
	Enum                 []jsontext.Value   `json:"enum,omitzero"`
	Const                jsontext.Value     `json:"const,omitzero"`
	Format               string             `json:"format,omitempty"`
	MinLength            *float64           `json:"minLength,omitzero"`
	MaxLength            *float64           `json:"maxLength,omitzero"`
	MinItems             *float64           `json:"minItems,omitzero"`
	MaxItems             *float64           `json:"maxItems,omitzero"`
	Minimum              *jsonvalue.Number  `json:"minimum,omitzero"`
	Maximum              *jsonvalue.Number  `json:"maximum,omitzero"`
	ExclusiveMinimum     *jsonvalue.Number  `json:"exclusiveMinimum,omitzero"`
	ExclusiveMaximum     *jsonvalue.Number  `json:"exclusiveMaximum,omitzero"`
}

var (
	schemaTypes = []string{"object", "array", "string", "number", "integer", "boolean", "null"}
	// formats is stricter than the library's own checks. In particular, it limits the fraction of a
	// second, whose digits could otherwise carry any amount of data.
	formats = map[string]func(string) bool{
		"date": func(s string) bool { return jsonschema.Formats["date"](s) },
		"date-time": func(s string) bool {
			return len(s) <= 40 && dateTime().MatchString(s) && jsonschema.Formats["date-time"](s)
		},
		"uuid": regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`).MatchString,
	}
	// dateTime is the grammar of RFC 3339. The library checks each field's range, but would allow a sign before it.
	dateTime = lazy.Regexp(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)$`)
)

// Parse parses a schema. It refuses a keyword that would not be enforced.
func Parse(data []byte) (*Schema, error) {
	var s *Schema
	value, err := jsonvalue.Decode(data)
	if err != nil {
		return nil, err
	}
	if _, exact := shortenNumbers(value); !exact {
		return nil, errors.New("a number has too many digits before or after its point")
	}
	if err := json.Unmarshal(data, &s, json.RejectUnknownMembers(true)); err != nil {
		return nil, explainJSON(err)
	}
	return s, s.walk("the schema", func(s *Schema) error {
		switch {
		case s == nil:
			return errors.New("is null")
		case s.Type != "" && !slices.Contains(schemaTypes, s.Type):
			return fmt.Errorf("has the unknown type %q", s.Type)
		case s.Format != "" && formats[s.Format] == nil:
			return fmt.Errorf("has the format %q, and not date, date-time or uuid", s.Format)
		}
		for _, name := range s.Required {
			if s.Properties[name] == nil && !s.AdditionalProperties {
				return fmt.Errorf("requires %q, which is not among its properties", name)
			}
		}
		return nil
	})
}

// explainJSON rewrites a decoding error without the names of Go types.
func explainJSON(err error) error {
	problem, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("the key %q is not known", problem.JSONPointer.LastToken())
	}
	return fmt.Errorf("the value at %q has the wrong type", problem.JSONPointer)
}

// walk visits the schema and each schema inside it. It puts the schema's name in front of an error.
func (s *Schema) walk(name string, visit func(*Schema) error) error {
	if err := visit(s); err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		if err := s.Properties[key].walk(fmt.Sprintf("the property %q", key), visit); err != nil {
			return err
		}
	}
	if s.Items != nil {
		return s.Items.walk("each item of "+name, visit)
	}
	return nil
}

// CheckClosed returns an error if a value that fits the schema could carry free text. Only a closed
// schema can raise the trust of a child's answer, because free text could carry injected instructions
// to the parent.
func (s *Schema) CheckClosed() error {
	return s.walk("the schema", func(s *Schema) error {
		bounded := (s.Minimum != nil || s.ExclusiveMinimum != nil) && (s.Maximum != nil || s.ExclusiveMaximum != nil)
		switch {
		case s.Enum != nil, s.Const != nil, s.Type == "boolean", s.Type == "null",
			s.Type == "string" && s.Format != "",
			s.Type == "object" && !s.AdditionalProperties,
			s.Type == "array" && s.Items != nil && s.MaxItems != nil,
			(s.Type == "number" || s.Type == "integer") && bounded:
			return nil
		}
		return errors.New("is open: it needs an enum, a const, a format, both bounds, or items with maxItems")
	})
}
