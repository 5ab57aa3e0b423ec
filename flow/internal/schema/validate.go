package schema

import (
	"cmp"
	stdjson "encoding/json" // The jsonschema library takes a number beyond float64 only as this package's Number.
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"touba/flow/internal/jsonvalue"
)

// Validate checks a value from [jsonvalue.Decode]. The error says where the
// value breaks the schema. It never quotes a value, which may be data that the
// reader of the error must not see.
func (s *Schema) Validate(value any) error {
	err := s.validator().Validate(roundNumbers(value))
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
	v := &jsonschema.Schema{
		Required:         s.Required,
		Properties:       map[string]*jsonschema.Schema{},
		MinProperties:    unbounded,
		MaxProperties:    unbounded,
		Minimum:          rational(s.Minimum),
		Maximum:          rational(s.Maximum),
		ExclusiveMinimum: rational(s.ExclusiveMinimum),
		ExclusiveMaximum: rational(s.ExclusiveMaximum),
	}
	v.MinLength, v.MaxLength = countRange(s.MinLength, s.MaxLength)
	v.MinItems, v.MaxItems = countRange(s.MinItems, s.MaxItems)
	if s.Type != "" {
		v.Types = []string{s.Type}
	}
	if s.Const != nil {
		v.Constant = []any{s.Const}
	}
	if s.Enum != nil {
		// The library's own Enum ignores an empty list, and loses its error's location unless it was compiled.
		// So the value must not be among the "others". An empty schema's translation allows any value.
		listed, others := new(Schema).validator(), new(Schema).validator()
		if len(s.Enum) > 0 {
			listed.Enum, others.Not = s.Enum, listed
		}
		v.Not = others
	}
	if s.Format != "" {
		v.Extensions = map[string]jsonschema.ExtSchema{"format": formatCheck(s.Format)}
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

// rational converts a bound in the way that the library converts a float64 value, so that equal numbers stay equal.
func rational(bound *float64) *big.Rat {
	if bound == nil {
		return nil
	}
	r, _ := new(big.Rat).SetString(fmt.Sprint(*bound)) // A number from JSON is finite.
	return r
}

// beyondFloat is larger than any float64, and is not an integer.
var beyondFloat = strings.Repeat("9", 309) + ".5"

// roundNumbers returns a copy of a value with each number rounded to a float64,
// like the schema's own numbers. The library would otherwise expand an exponent
// such as that of 1e999999, which costs far more than the bytes that were sent.
func roundNumbers(value any) any {
	switch v := value.(type) {
	case jsonvalue.Number:
		x, _ := strconv.ParseFloat(string(v), 64) // An overflow gives an infinity.
		switch {
		case math.IsInf(x, 1):
			return stdjson.Number(beyondFloat)
		case math.IsInf(x, -1):
			return stdjson.Number("-" + beyondFloat)
		}
		return x
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = roundNumbers(item)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, field := range v {
			object[key] = roundNumbers(field)
		}
		return object
	}
	return value
}
