package flow

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"unicode"

	"touba/flow/internal/jsonvalue"
	"touba/internal/diag"
	"touba/internal/errcode"
)

const (
	maxArgumentBytes = 256 << 10
)

// A Call is a tool call that an agent proposes.
type Call struct {
	// ID links a result to its call. If it is empty, the call gets one when it is released.
	ID string `json:"id,omitempty"`
	// Tool is the canonical id, such as "mcp/wiki/get_page".
	Tool      string    `json:"tool"`
	Arguments Arguments `json:"arguments"`
	// Dir is the agent's working folder, for context providers.
	Dir string `json:"dir,omitempty"`
	// Client identifies the connection if several share one trajectory, so that one client cannot use
	// another's offers and approvals.
	Client string `json:"client,omitempty"`
	// Paths says which files the strings in Arguments refer to. It is keyed by the string.
	Paths map[string]Path `json:"-"`
	// Spawn is true if the tool starts a child agent, and FanOut if it may start several.
	Spawn  bool `json:"spawn,omitzero"`
	FanOut bool `json:"fan_out,omitzero"`
}

// Digest identifies the call, so that an approval applies to exactly the call that was approved. It
// covers every field except ID and Paths. The order of the arguments does not matter, and numbers are
// compared as they are written.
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

// Arguments is a JSON object that has been checked for ambiguity, so that the policy and the tool see
// the same values. The zero value is the empty object. It is immutable.
type Arguments struct{ fields map[string]any }

// ParseArguments parses an object of at most 256 KiB. It refuses a repeated key, and two top-level
// keys that differ only in case. The tool's parser might choose a different one of the two values than
// the policy checked.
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

// UnmarshalJSON calls [ParseArguments].
func (a *Arguments) UnmarshalJSON(data []byte) (err error) {
	*a, err = ParseArguments(data)
	return err
}

// fold maps all strings that strings.EqualFold treats as equal to the same string.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		for unicode.SimpleFold(r) > r {
			r = unicode.SimpleFold(r)
		}
		return r
	}, s)
}

// A DeliveryKind says what an agent may see of a tool's result, or a parent of its child's answer.
type DeliveryKind string

// The kinds of delivery.
const (
	// AsIs passes the result on unchanged.
	AsIs DeliveryKind = "as_is"
	// Replaced passes on exactly the delivery's Value instead of the result.
	Replaced DeliveryKind = "replaced"
	// Withheld passes on nothing of the result.
	Withheld DeliveryKind = "withheld"
)
