package guard

import (
	"context"

	"touba/internal/errcode"

	stdjson "encoding/json"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/flow"
	"touba/flow/trajectory"
	"touba/internal/diag"
	"touba/trace"
)

// RemedyTool returns the definition of the tool by which an agent takes an offer.
func RemedyTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "execute_remedy_plan",
		Description: "Take one of the offers in an [appa] Blocked message. Accepting a narrowing restricts where this session " +
			"can send data from then on. Unless the reply says otherwise, make the blocked call again afterwards.",
		InputSchema: stdjson.RawMessage(`{"type":"object","additionalProperties":false,"required":["offer_id"],"properties":{
"offer_id":{"type":"string","description":"The id that the block gave for the offer."},
"label":{"type":"object","additionalProperties":false,"description":"For a spawn: the most restricted label that you will take back. {} is your own.",
"properties":{"trust":{"type":"string"},"audience":{"type":"array","items":{"type":"string"}}}},
"return_schema":{"type":"object","description":"For a spawn through attest-schema: the JSON Schema of the child's answer."}}}`),
	}
}

type remedyArguments struct {
	OfferID string `json:"offer_id"`
	Label   *struct {
		Trust    string   `json:"trust"`
		Audience []string `json:"audience"`
	} `json:"label"`
	ReturnSchema stdjson.RawMessage `json:"return_schema"`
}

func parseRemedy(arguments []byte) (a remedyArguments, err error) {
	invalid := func(cause any) error {
		return diag.Errorf(errcode.GuardRemedyInvalid, "the arguments of execute_remedy_plan are invalid: %v", cause).
			Hintf(`pass "offer_id", and for a spawn "label" and any "return_schema"`)
	}
	if _, err := flow.ParseArguments(arguments); err != nil {
		return a, invalid(diag.From(err, errcode.GuardFailed).Message)
	}
	if err := json.Unmarshal(arguments, &a, json.RejectUnknownMembers(true)); err != nil {
		return a, invalid(explainJSON(err))
	}
	if a.OfferID == "" || checkID("", a.OfferID) != nil {
		return a, invalid(`"offer_id" is missing, or is no id`)
	}
	return a, nil
}

// A Remedy is what came of an offer.
type Remedy struct {
	trajectory.Taken
	// Text says it to the agent. It is the value itself, if one was returned.
	Text string
}

// Remedy takes an offer of this trajectory. The arguments are the JSON that the agent gave to [RemedyTool].
func (t *Trajectory) Remedy(ctx context.Context, arguments []byte) (Remedy, error) {
	a, err := parseRemedy(arguments)
	if err != nil {
		return Remedy{}, err
	}
	var declared *trajectory.Declaration
	if a.Label != nil {
		declared = &trajectory.Declaration{Trust: a.Label.Trust, Audience: a.Label.Audience, Schema: a.ReturnSchema}
	}
	return perform(ctx, t, "remedy", func(o *operation) (Remedy, error) {
		if err := o.options.checkSwitch(); err != nil {
			return Remedy{}, err
		}
		before := o.agent.Label()
		taken, err := o.agent.As(t.client).Take(a.OfferID, declared, o.answers)
		if err != nil {
			return Remedy{}, err
		}
		payload, s := trace.Payload{"outcome": taken.Kind}, step{Offer: a.OfferID, Taken: taken.Kind}
		if taken.Call.Tool != "" {
			payload["tool_ref"], s.Call = taken.Call.Tool, &taken.Call
		}
		if taken.Authority != "" {
			payload["authority"] = taken.Authority
		}
		if after := o.agent.Label(); !after.Equal(before) {
			payload["label"] = o.describe(after)
		}
		if taken.Block != nil {
			s.Offers = taken.Block.Offers
		}
		o.record("remedy_taken", payload)
		o.keepStep(s)
		return Remedy{taken, tell(taken)}, nil
	})
}

func tell(taken trajectory.Taken) string {
	switch taken.Kind {
	case trajectory.Authorized:
		return fmt.Sprintf("[appa] Authorized. Call %s again, with exactly the same arguments.", taken.Call.Tool)
	case trajectory.Substituted:
		return fmt.Sprintf("[appa] The arguments were rewritten. Call %s again, with exactly these: %s", taken.Call.Tool, encode(taken.Call.Arguments))
	case trajectory.Returned:
		return taken.Value
	case trajectory.StillBlocked:
		if taken.Call.Tool == "" {
			return taken.Block.Feedback()
		}
		return fmt.Sprintf("%s\nThe arguments were rewritten, and this block is on the new call. When you call %s again, give it exactly these: %s",
			taken.Block.Feedback(), taken.Call.Tool, encode(taken.Call.Arguments))
	}
	if taken.Reason == "" {
		return fmt.Sprintf("[appa] Declined by %s.", taken.Authority)
	}
	return fmt.Sprintf("[appa] Declined by %s: %s", taken.Authority, taken.Reason)
}

// Explain words an error of the guard for the agent: its code, its cause and the next step.
func Explain(err error) string {
	d := diag.From(err, errcode.GuardFailed)
	text := fmt.Sprintf("[appa] Refused (%s): %s", d.Code, d.Message)
	if d.Hint != "" {
		text += "; " + d.Hint
	}
	return text
}
