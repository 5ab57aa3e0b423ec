package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v5"

	"touba/flow/internal/jsonvalue"
)

// Validate checks a value from [jsonvalue.Decode]. The error says where the
// value breaks the schema. It never quotes a value, which may be data that the
// reader of the error must not see.
func (s *Schema) Validate(value any) error {
	value, _ = shortenNumbers(value)
	err := s.validator().Validate(value)
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	failure = firstCause(failure)
	subject := "it"
	if location, _ := url.PathUnescape(failure.InstanceLocation); location != "" {
		subject = strconv.Quote(location[1:])
	}
	switch keyword := path.Base(failure.KeywordLocation); keyword {
	case "type":
		return fmt.Errorf("%s has the wrong type: %s", subject, failure.Message)
	case "required":
		return fmt.Errorf("%s lacks %s", subject, strings.TrimPrefix(failure.Message, "missing properties: "))
	case "format":
		return fmt.Errorf("%s is %s", subject, failure.Message)
	case "additionalProperties":
		return fmt.Errorf("%s is not among the properties", subject)
	case "const", "not":
		return fmt.Errorf("%s is not one of the allowed values", subject)
	default:
		return fmt.Errorf("%s is outside the bound that %q sets", subject, keyword)
	}
}

// firstCause returns the innermost failure with the first location, so that
// the order of a map does not choose the message.
func firstCause(failure *jsonschema.ValidationError) *jsonschema.ValidationError {
	if len(failure.Causes) == 0 {
		return failure
	}
	var causes []*jsonschema.ValidationError
	for _, cause := range failure.Causes {
		causes = append(causes, firstCause(cause))
	}
	return slices.MinFunc(causes, func(a, b *jsonschema.ValidationError) int {
		return cmp.Or(strings.Compare(a.InstanceLocation, b.InstanceLocation), strings.Compare(a.KeywordLocation, b.KeywordLocation))
	})
}

// validator translates the schema into the library's compiled form. The
// library's compiler is not used, so no schema can make it load a file or a URL.
func (s *Schema) validator() *jsonschema.Schema {
	v := anyValue()
	v.Required = s.Required
	v.Minimum, v.Maximum = rational(s.Minimum), rational(s.Maximum)
	v.ExclusiveMinimum, v.ExclusiveMaximum = rational(s.ExclusiveMinimum), rational(s.ExclusiveMaximum)
	for keyword, bound := range map[string]*jsonvalue.Number{"exclusiveMinimum": s.ExclusiveMinimum, "exclusiveMaximum": s.ExclusiveMaximum} {
		if bound != nil {
			v.Extensions[keyword] = roundingCheck{keyword, *bound}
		}
	}
	v.MinLength, v.MaxLength = countRange(s.MinLength, s.MaxLength)
	v.MinItems, v.MaxItems = countRange(s.MinItems, s.MaxItems)
	if s.Type != "" {
		v.Types = []string{s.Type}
	}
	if s.Const != nil {
		v.Constant = []any{constant(s.Const)}
	}
	if s.Enum != nil {
		// The library's own Enum ignores an empty list, and loses its error's location unless it was
		// compiled. So the schema says instead that the value is not unlisted.
		listed := anyValue()
		for _, item := range s.Enum {
			listed.Enum = append(listed.Enum, constant(item))
		}
		v.Not = anyValue()
		if len(s.Enum) > 0 {
			v.Not.Not = listed
		}
	}
	if s.Format != "" {
		v.Extensions["format"] = formatCheck(s.Format)
	}
	if s.Items != nil {
		v.Items = s.Items.validator()
	}
	for name, property := range s.Properties {
		if property != nil {
			v.Properties[name] = property.validator()
		}
	}
	if !s.AdditionalProperties && (s.Type == "object" || s.Properties != nil || s.Required != nil) {
		v.AdditionalProperties = &jsonschema.Schema{Always: new(false)}
	}
	return v
}

// anyValue returns a schema that allows every value. The library's zero Schema does not, since it bounds each count by 0.
func anyValue() *jsonschema.Schema {
	return &jsonschema.Schema{
		MinLength: unbounded, MaxLength: unbounded,
		MinItems: unbounded, MaxItems: unbounded,
		MinProperties: unbounded, MaxProperties: unbounded,
		Properties: map[string]*jsonschema.Schema{},
		Extensions: map[string]jsonschema.ExtSchema{},
	}
}

// constant converts a value of enum or const for the library.
func constant(text jsontext.Value) any {
	value, _ := jsonvalue.Decode(text) // It is part of a schema that was decoded as a whole.
	value, _ = shortenNumbers(value)
	return value
}

// A formatCheck checks a string against one of formats.
type formatCheck string

func (f formatCheck) Validate(ctx jsonschema.ValidationContext, value any) error {
	text, isString := value.(string)
	if valid := formats[string(f)]; isString && (valid == nil || !valid(text)) {
		return ctx.Error("format", "not a %s", f)
	}
	return nil
}

// unbounded is the library's value for a bound on a count that is not set.
const unbounded = -1

// countRange returns the whole numbers that lie between two optional bounds on a count.
func countRange(low, high *float64) (least, most int) {
	least, most = unbounded, unbounded
	if low != nil {
		least = int(min(max(math.Ceil(*low), 0), math.MaxInt32))
	}
	if high != nil && *high < 0 {
		return 1, 0 // No count lies in this range.
	}
	if high != nil {
		most = int(min(*high, math.MaxInt32))
	}
	return least, most
}
