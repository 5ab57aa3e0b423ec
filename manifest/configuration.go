package manifest

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-json-experiment/json"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
)

const maxConfigurationBytes = 16 << 10

// A Configuration holds a handler's settings, which must not be secret. The handler receives Values.
type Configuration struct {
	Values map[string]any `json:"values"`
	Schema struct {
		Fields map[string]setting `json:"fields"`
	} `json:"schema"`
}

type setting struct {
	Type     string   `json:"type"`
	Required bool     `json:"required"`
	MaxBytes *int64   `json:"max_bytes"`
	Min      *float64 `json:"min"`
	Max      *float64 `json:"max"`
}

func (m *Manifest) checkConfiguration(tool air.Ref, c *Configuration) (problems diag.List) {
	if c == nil {
		return nil
	}
	refuse := func(name, format string, args ...any) {
		problems = append(problems, m.errorf(errcode.HandlerConfigurationInvalid, tool, []string{"configuration", "values", name}, format, args...).
			Hintf(`make "values" and "schema" agree`))
	}
	if data, _ := json.Marshal(c.Values); len(data) > maxConfigurationBytes {
		refuse("", "the settings of %s are larger than %d KiB", tool.Name(), maxConfigurationBytes>>10)
		problems[0].Hint = "put them in a file, and list that in code_paths"
	}
	for _, name := range slices.Sorted(maps.Keys(c.Values)) {
		field, declared := c.Schema.Fields[name]
		if !declared {
			refuse(name, "the setting %q is not in the schema", name)
		} else if violation := field.violation(c.Values[name]); violation != "" {
			refuse(name, "the setting %q %s", name, violation)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Schema.Fields)) {
		if _, given := c.Values[name]; !given && c.Schema.Fields[name].Required {
			refuse(name, "the setting %q is required", name)
		}
	}
	return problems
}

// violation says how a value breaks the setting's schema, or returns "".
func (s setting) violation(data any) string {
	switch data := data.(type) {
	case bool:
		if s.Type == "boolean" {
			return ""
		}
	case string:
		if s.Type != "string" {
			break
		}
		if s.MaxBytes != nil && int64(len(data)) > *s.MaxBytes {
			return fmt.Sprintf("is longer than %d bytes", *s.MaxBytes)
		}
		return ""
	case float64:
		if s.Type == "number" || s.Type == "integer" && data == math.Trunc(data) && math.Abs(data) <= value.MaxInt {
			return Rule{Min: s.Min, Max: s.Max}.violation(data)
		}
	}
	return "is not of the type " + s.Type
}
