package flow

import (
	"crypto/sha256"
	"encoding/hex"

	"touba/internal/errcode"

	"strings"
	"unicode"

	"maps"
	"slices"

	"touba/flow/internal/jsonvalue"
	"touba/internal/diag"
)

const (
	maxArgumentBytes = 256 << 10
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
	sum := sha256.Sum256(jsonvalue.Encode(parts))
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
	value, err := jsonvalue.Decode(data)
	if err != nil {
		return refuse("the arguments are not valid JSON: %v", err)
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return refuse("the arguments are not an object")
	}
	seen := make(map[string]bool, len(fields))
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if seen[fold(key)] {
			return refuse("the argument %q is given twice, in different case", key)
		}
		seen[fold(key)] = true
	}
	return Arguments{fields}, nil
}

// Fields returns the decoded object. The caller must not change it.
func (a Arguments) Fields() map[string]any { return a.fields }

// MarshalJSON writes the object with its keys sorted.
func (a Arguments) MarshalJSON() ([]byte, error) {
	if a.fields == nil {
		return []byte("{}"), nil
	}
	return jsonvalue.Encode(a.fields), nil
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

// A DeliveryKind says what the agent may see of a result, or a parent of a child's answer.
type DeliveryKind string

// The kinds of delivery.
const (
	// AsIs passes it on unchanged.
	AsIs DeliveryKind = "as_is"
	// Replaced passes on [Delivery.Value] in its place, byte for byte.
	Replaced DeliveryKind = "replaced"
	// Withheld passes on none of it.
	Withheld DeliveryKind = "withheld"
)
