// Package message checks the parts of a host's or an agent's messages that both
// the guard and its servers read: ids, and the arguments of the remedy tool.
package message

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
)

const maxIDBytes = 512

// CheckID refuses an id that is long or has control characters, because ids are stored and printed.
func CheckID(what, id string) error {
	if len(id) > maxIDBytes || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl) {
		return diag.Errorf(errcode.GuardEventInvalid, "%s is longer than %d bytes, or is not printable text", what, maxIDBytes).Hintf("use a short name, such as a UUID")
	}
	return nil
}

// RemedyArguments are what an agent passes to the remedy tool.
type RemedyArguments struct {
	OfferID string `json:"offer_id"`
	Label   *struct {
		Trust    string   `json:"trust"`
		Audience []string `json:"audience"`
	} `json:"label"`
	ReturnSchema jsontext.Value `json:"return_schema"`
}

// ParseRemedy reads the arguments of the remedy tool, within the limits that hold for any call's arguments.
func ParseRemedy(arguments []byte) (a RemedyArguments, err error) {
	invalid := func(cause any) error {
		return diag.Errorf(errcode.GuardRemedyInvalid, "the arguments of execute_remedy_plan are invalid: %v", cause).
			Hintf(`pass "offer_id", and for a spawn "label" and any "return_schema"`)
	}
	if _, err := flow.ParseArguments(arguments); err != nil {
		return a, invalid(diag.From(err, errcode.GuardFailed).Message)
	}
	if err := json.Unmarshal(arguments, &a, json.RejectUnknownMembers(true)); err != nil {
		return a, invalid(ExplainJSON(err))
	}
	if a.OfferID == "" || CheckID("", a.OfferID) != nil {
		return a, invalid(`"offer_id" is missing, or is not an id`)
	}
	return a, nil
}

// ExplainJSON describes an error from decoding a message, without the names of Go's types.
func ExplainJSON(err error) string {
	problem, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err.Error()
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Sprintf("%q is not a known key", problem.JSONPointer.LastToken())
	case problem.JSONPointer == "":
		return "it is not a JSON object"
	}
	return fmt.Sprintf("%q has a value of the wrong type", problem.JSONPointer[1:])
}
