package mcpdef

import (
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
	err := c.AddResource(name, strings.NewReader(jsonenc.Text(withoutForeignPatterns(root))))
	in := &Input{root: root}
	if err == nil {
		in.compiled, err = c.Compile(name)
	}
	return in, err
}

// withoutForeignPatterns leaves to the server each pattern that Go cannot read, such as one that looks ahead.
func withoutForeignPatterns(schema any) any {
	switch schema := schema.(type) {
	case []any:
		list := make([]any, len(schema))
		for i, item := range schema {
			list[i] = withoutForeignPatterns(item)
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
			object[key] = withoutForeignPatterns(value)
		}
		return object
	}
	return schema
}

// Complete adds to arguments each default that they lack, so that a decision
// sees all that the server will act on, and then checks them. Numbers may be json.Number.
func (in *Input) Complete(arguments map[string]any) error {
	plain, err := in.complete(in.root, arguments, 0)
	if err != nil {
		return err
	}
	err = in.compiled.Validate(plain)
	if broken, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for len(broken.Causes) == 1 || len(broken.Causes) > 1 && !strings.HasSuffix(broken.KeywordLocation, "Of") {
			broken = broken.Causes[0]
		}
		return fmt.Errorf("$%s: %s", strings.ReplaceAll(broken.InstanceLocation, "/", "."), broken.Message)
	}
	return err
}

// maxDepth bounds every descent, since a schema may refer to itself.
const maxDepth = 100

// complete returns a copy of the completed value in which each number is a float64.
func (in *Input) complete(schema, value any, depth int) (_ any, err error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("they nest more than %d deep", maxDepth)
	}
	s, _ := resolve(in.root, schema)
	switch value := value.(type) {
	case stdjson.Number:
		x, err := value.Float64()
		if err != nil {
			return nil, errors.New("a number is out of range")
		}
		return x, nil
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			if list[i], err = in.complete(s["items"], item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	case map[string]any:
		properties, _ := s["properties"].(map[string]any)
		for name, property := range properties {
			p, _ := resolve(in.root, property)
			// A null default stands for none, and its own schema often refuses it.
			if _, given := value[name]; !given && p["default"] != nil {
				if x, ok := p["default"].(float64); ok && math.Abs(x) >= 1<<53 {
					return nil, fmt.Errorf("give %q a value, since its default is too long a number to be sent exactly", name)
				}
				value[name] = clone(p["default"])
			}
		}
		object := make(map[string]any, len(value))
		for key, item := range value {
			if _, declared := properties[key]; !declared {
				for name := range properties {
					if strings.EqualFold(key, name) {
						return nil, fmt.Errorf("the server may read the key %q as %q", key, name)
					}
				}
			}
			if object[key], err = in.complete(properties[key], item, depth+1); err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	return value, nil
}

func clone(value any) (copied any) {
	_ = stdjson.Unmarshal(jsonenc.Must(value), &copied) // It was decoded from JSON.
	return copied
}

// resolve follows local references and wrappers of one schema, and takes away
// the alternative null. It returns nil for a schema that says nothing definite.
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

// CheckPrompt checks that arguments are texts, that a prompt declares them, and that they include those which it requires.
func CheckPrompt(prompt Definition, arguments map[string]any) error {
	declared, _ := prompt["arguments"].([]any)
	var names []string
	for _, d := range declared {
		argument, _ := d.(map[string]any)
		name, _ := argument["name"].(string)
		if names = append(names, name); argument["required"] == true && arguments[name] == nil {
			return fmt.Errorf("%q is missing", name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(arguments)) {
		if _, isText := arguments[key].(string); !isText || !slices.Contains(names, key) {
			return fmt.Errorf("%.80q is not a text, or is none of its arguments", key)
		}
	}
	return nil
}
