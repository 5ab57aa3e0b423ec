package mcpdef

import (
	// Arguments arrive with the standard library's Number, which keeps a number's digits.
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v5"

	"touba/internal/jsonenc"
)

// An Input is the compiled input schema of a tool. It is safe for concurrent use.
type Input struct {
	root     map[string]any
	compiled *jsonschema.Schema
}

// NewInput compiles a tool's input schema, as 2020-12 unless it names another draft.
func NewInput(tool Definition) (*Input, error) {
	root, _ := tool["inputSchema"].(map[string]any)
	if root["type"] != "object" {
		return nil, errors.New(`it is not of the type "object"`)
	}
	const name = "mcp:input"
	c := jsonschema.NewCompiler()
	c.Draft = jsonschema.Draft2020
	c.LoadURL = func(address string) (io.ReadCloser, error) {
		return nil, fmt.Errorf("it refers to %.200q, outside itself", address)
	}
	err := c.AddResource(name, strings.NewReader(jsonenc.Text(withoutUnsupportedPatterns(root))))
	in := &Input{root: root}
	if err == nil {
		in.compiled, err = c.Compile(name)
	}
	return in, err
}

// withoutUnsupportedPatterns drops each pattern that Go cannot compile, such as a lookahead. The server checks those itself.
func withoutUnsupportedPatterns(schema any) any {
	switch schema := schema.(type) {
	case []any:
		list := make([]any, len(schema))
		for i, item := range schema {
			list[i] = withoutUnsupportedPatterns(item)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(schema))
		for key, value := range schema {
			if pattern, isText := value.(string); key == "pattern" && isText {
				if _, err := regexp.Compile(pattern); err != nil {
					continue
				}
			}
			object[key] = withoutUnsupportedPatterns(value)
		}
		return object
	}
	return schema
}

// Complete adds the missing defaults to the arguments, and then validates them. The policy must see the
// defaults, because the server will act on them. Numbers may be json.Number.
func (in *Input) Complete(arguments map[string]any) error {
	plain, err := in.complete(in.root, arguments, 0)
	if err != nil {
		return err
	}
	// A server gets every digit of a number, and may keep them or round them, so both readings must be valid.
	// 5.00000000000000000001 is no integer, and 1e-400 may be read as a 0 that the schema excludes.
	err = in.compiled.Validate(plain)
	if err == nil {
		err = in.compiled.Validate(arguments)
	}
	if broken, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		// This finds the most specific cause, and stops at alternatives, of which none is more to blame.
		for len(broken.Causes) == 1 || len(broken.Causes) > 1 && !strings.HasSuffix(broken.KeywordLocation, "Of") {
			broken = broken.Causes[0]
		}
		return fmt.Errorf("$%s: %s", strings.ReplaceAll(broken.InstanceLocation, "/", "."), broken.Message)
	}
	return err
}

// maxDepth bounds every recursion, since a schema may refer to itself.
const maxDepth = 100

// complete adds defaults to a value in place. It returns a copy for the validator, in which each number is a float64.
func (in *Input) complete(schema, value any, depth int) (_ any, err error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("they nest more than %d deep", maxDepth)
	}
	s, _ := resolve(in.root, schema)
	switch value := value.(type) {
	case stdjson.Number:
		return nearestFloat(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i], err = in.complete(s["items"], item, depth+1)
			if err != nil {
				return nil, err
			}
		}
		return list, nil
	case map[string]any:
		properties, _ := s["properties"].(map[string]any)
		for name, property := range properties {
			p, _ := resolve(in.root, property)
			// A null default means that there is none. The property's own schema often rejects null.
			if _, given := value[name]; !given && p["default"] != nil {
				if x, ok := p["default"].(float64); ok && math.Abs(x) >= 1<<53 {
					return nil, fmt.Errorf("give %q a value, since its default is a number too large to be sent exactly", name)
				}
				value[name] = clone(p["default"])
			}
		}
		object := make(map[string]any, len(value))
		for key, item := range value {
			if _, declared := properties[key]; !declared {
				// Some servers match keys without regard to case. The policy would then have judged another argument than the server uses.
				for name := range properties {
					if strings.EqualFold(key, name) {
						return nil, fmt.Errorf("the server may read the key %q as %q", key, name)
					}
				}
			}
			object[key], err = in.complete(properties[key], item, depth+1)
			if err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	return value, nil
}

// maxDigits bounds both the length and the exponent of a number. Every float64 can be written within it.
const maxDigits = 400

// nearestFloat rounds a number. It refuses one that no float64 holds, or that is too costly to compare exactly.
func nearestFloat(n stdjson.Number) (float64, error) {
	_, written, _ := strings.Cut(strings.ToLower(string(n)), "e")
	exponent, _ := strconv.Atoi(written) // No exponent gives 0, and one that overflows gives the nearest int.
	x, err := n.Float64()
	if err != nil || len(n) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return 0, fmt.Errorf("a number is out of range, or has more than %d digits", maxDigits)
	}
	return x, nil
}

func clone(value any) (copied any) {
	_ = json.Unmarshal(jsonenc.Must(value), &copied) // It was decoded from JSON.
	return copied
}

// resolve simplifies a schema. It follows local references, unwraps an allOf, anyOf or oneOf that has one member
// besides null, and removes null from the types. It returns nil if the references form a cycle.
func resolve(root map[string]any, schema any) (s map[string]any, nullable bool) {
	s, _ = schema.(map[string]any)
	for range maxDepth {
		key, inner := "", any(nil)
		if ref, ok := s["$ref"].(string); ok {
			key, inner = "$ref", lookUp(root, ref)
		}
		for _, word := range []string{"allOf", "anyOf", "oneOf"} {
			all, _ := s[word].([]any)
			rest := slices.DeleteFunc(slices.Clone(all), func(one any) bool { o, _ := one.(map[string]any); return o["type"] == "null" })
			if key == "" && len(rest) == 1 {
				key, inner, nullable = word, rest[0], nullable || len(all) > 1
			}
		}
		if key == "" {
			return withoutNullType(s, nullable)
		}
		merged := map[string]any{}
		if object, ok := inner.(map[string]any); ok {
			maps.Copy(merged, object)
		}
		for word, value := range s {
			if word != key {
				merged[word] = value
			}
		}
		s = merged
	}
	return nil, nullable
}

func withoutNullType(s map[string]any, nullable bool) (map[string]any, bool) {
	types, _ := s["type"].([]any)
	rest := slices.DeleteFunc(slices.Clone(types), func(t any) bool { return t == "null" })
	if len(rest) != 1 {
		return s, nullable
	}
	s = maps.Clone(s)
	s["type"] = rest[0]
	return s, nullable || len(types) > 1
}

// lookUp follows a JSON pointer such as "#/$defs/Entity".
func lookUp(root any, ref string) any {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	for _, step := range steps[1:] {
		switch node := root.(type) {
		case map[string]any:
			root = node[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(node) {
				return nil
			}
			root = node[i]
		default:
			return nil
		}
	}
	return root
}

// CheckPrompt checks that every argument is a string that the prompt declares, and that no required one is missing.
func CheckPrompt(prompt Definition, arguments map[string]any) error {
	declared, _ := prompt["arguments"].([]any)
	var names []string
	for _, d := range declared {
		argument, _ := d.(map[string]any)
		name, _ := argument["name"].(string)
		names = append(names, name)
		if argument["required"] == true && arguments[name] == nil {
			return fmt.Errorf("%q is missing", name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(arguments)) {
		if _, isText := arguments[key].(string); !isText || !slices.Contains(names, key) {
			return fmt.Errorf("%q is not a string, or is not one of its arguments", key)
		}
	}
	return nil
}
