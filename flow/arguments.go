package flow

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"

	"touba/internal/errcode"

	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/diag"
)

const (
	maxArgumentBytes = 256 << 10
	maxDepth         = 100
)

// A Call is what an agent proposes.
type Call struct {
	// ID ties a result to its call. If it is empty, the release makes one up.
	ID string `json:"id,omitempty"`
	// Tool is the canonical id, such as "mcp/wiki/get_page".
	Tool      string    `json:"tool"`
	Arguments Arguments `json:"arguments"`
	// Dir is the agent's working folder, for context providers.
	Dir string `json:"dir,omitempty"`
	// Client tells apart the connections that share one trajectory, so that an offer and an approval serve only one.
	Client string `json:"client,omitempty"`
	// Paths says where the texts in Arguments lead, for those that may be paths.
	Paths map[string]Path `json:"-"`
	// Spawn says that the tool starts a child, and FanOut that it may start many.
	Spawn  bool `json:"spawn,omitzero"`
	FanOut bool `json:"fan_out,omitzero"`
}

// Digest is the same for two calls if they have one tool, one folder, one client and the same
// arguments, in any order. Numbers count as they are spelled.
func (c Call) Digest() string {
	parts := []any{c.Tool, c.Arguments, c.Spawn, c.FanOut}
	if c.Dir != "" {
		parts = append(parts, c.Dir)
	}
	if c.Client != "" {
		parts = append(parts, []string{c.Client})
	}
	sum := sha256.Sum256(encode(parts))
	return hex.EncodeToString(sum[:])
}

// Arguments is a JSON object that two readers cannot take differently. The
// zero value is the empty object. It is immutable.
type Arguments struct{ fields map[string]any }

// ParseArguments reads an object of at most 256 KiB. It refuses a repeated
// key, and two top-level keys that differ only in case.
func ParseArguments(data []byte) (Arguments, error) {
	refuse := func(format string, args ...any) (Arguments, error) {
		return Arguments{}, diag.Errorf(errcode.CallArgumentsInvalid, format, args...).Hintf("send one JSON object of at most 256 KiB, with each key once")
	}
	if len(data) > maxArgumentBytes {
		return refuse("the arguments have %d bytes", len(data))
	}
	value, err := decode(data)
	if err != nil {
		return refuse("the arguments are not valid JSON: %v", err)
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return refuse("the arguments are not an object")
	}
	seen := make(map[string]bool, len(fields))
	for _, key := range sortedKeys(fields) {
		if seen[fold(key)] {
			return refuse("the argument %q is given twice, in different case", key)
		}
		seen[fold(key)] = true
	}
	return Arguments{fields}, nil
}

// MarshalJSON writes the object with its keys sorted.
func (a Arguments) MarshalJSON() ([]byte, error) {
	if a.fields == nil {
		return []byte("{}"), nil
	}
	return encode(a.fields), nil
}

// UnmarshalJSON is [ParseArguments].
func (a *Arguments) UnmarshalJSON(data []byte) (err error) {
	*a, err = ParseArguments(data)
	return err
}

// fold gives all that strings.EqualFold equates one spelling.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		for unicode.SimpleFold(r) > r {
			r = unicode.SimpleFold(r)
		}
		return r
	}, s)
}

// encode writes values of this package's own making, with keys sorted.
func encode(value any) []byte {
	var b bytes.Buffer
	encoder := stdjson.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // Only decoded JSON and this package's types get here.
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}

// decode reads one JSON value with no repeated key. Numbers keep their
// spelling, so that two long account numbers never round to one.
func decode(data []byte) (any, error) {
	decoder := jsontext.NewDecoder(bytes.NewReader(data))
	value, err := decodeValue(decoder)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the value")
	}
	return value, nil
}

func decodeValue(d *jsontext.Decoder) (any, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	if d.StackDepth() > maxDepth {
		return nil, fmt.Errorf("it nests more than %d deep", maxDepth)
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		return stdjson.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		list := []any{}
		for d.PeekKind() != ']' {
			item, err := decodeValue(d)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		_, err = d.ReadToken()
		return list, err
	case '{':
		object := map[string]any{}
		for d.PeekKind() != '}' {
			if token, err = d.ReadToken(); err != nil {
				return nil, err
			}
			key := token.String()
			if object[key], err = decodeValue(d); err != nil {
				return nil, err
			}
		}
		_, err = d.ReadToken()
		return object, err
	}
	return nil, nil
}
