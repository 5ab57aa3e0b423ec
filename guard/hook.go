package guard

import (
	"context"
	"fmt"
	"strings"

	"touba/flow"
	"touba/flow/appa"
	"touba/flow/trajectory"
	"touba/internal/errcode"
)

// A decision is the reply of /hook.
type decision struct {
	Protocol     int      `json:"protocol"`
	Decision     string   `json:"decision"`
	SpawnBinding string   `json:"spawn_binding,omitempty"`
	Feedback     string   `json:"feedback,omitempty"`
	Offers       []offer  `json:"offers,omitzero"`
	Review       []review `json:"review,omitzero"`
	Value        *string  `json:"value,omitzero"`
	Output       string   `json:"output,omitempty"`
	Reason       string   `json:"reason,omitempty"`
	Text         string   `json:"text,omitempty"`
	Detail       string   `json:"detail,omitempty"`
}

type offer struct {
	ID string `json:"offer_id"`
	// Returns is "as_spoken" or {"sanitizer": NAME}, for a spawn.
	Returns any `json:"returns,omitzero"`
}

type review struct {
	ID   string `json:"offer_id"`
	Text string `json:"text"`
}

var ack = decision{Decision: "ack"}

// decide answers an event. Its error is a malformed event, which has changed nothing.
func (s *server) decide(ctx context.Context, e *event) (d decision, err error) {
	t := s.guard.Trajectory(adapters[e.Adapter].prefix + e.RootID).Child(e.ChildID)
	var refusal error
	switch d = ack; e.Event {
	case "session_start":
		refusal = t.Note(ctx, "session_started", nil)
	case "prompt":
		// A turn that was interrupted has no end of its own.
		refusal = t.do(ctx, "prompt", func(o *operation) error {
			o.endTurn("prompt_received")
			return nil
		})
	case "turn_end":
		refusal = t.EndTurn(ctx)
	case "tool_call":
		call, err := e.call()
		if err == nil {
			err = s.checkRuling(e, call)
		}
		if err != nil {
			return d, err
		}
		if call.Tool == appa.ControlTool {
			d, refusal = s.control(ctx, t, e)
		} else {
			d, refusal = s.toolCall(ctx, t, e, call)
		}
	case "tool_result", "spawn_result":
		result, err := e.result()
		if err != nil {
			return d, err
		}
		// The guard itself gave the control tool's result.
		if result.Call.Tool != appa.ControlTool {
			d, refusal = toolResult(ctx, t, result)
		}
	case "child_start":
		if d.Text, refusal = t.startChild(ctx, e.SpawnBinding, e.PromptID, e.ChildID); d.Text != "" {
			d.Decision = "context"
		}
	case "child_end":
		d, refusal = childEnd(ctx, t, e.Value)
	}
	if refusal != nil {
		d = decision{Decision: "refuse", Detail: Explain(refusal)}
	}
	d.Protocol = protocolVersion
	return d, nil
}

// rejected is the engine's code for arguments that do not fit their contract, which is a denial with no offer.
const rejected = errcode.CallArgumentsInvalid

func (s *server) toolCall(ctx context.Context, t *Trajectory, e *event, call flow.Call) (decision, error) {
	denial := decision{Decision: "deny_call", Offers: []offer{}, Review: []review{}}
	d, err := t.propose(ctx, call, e.PromptID)
	switch {
	case err != nil && codeOf(err) == rejected:
		denial.Feedback = "[appa] Blocked: " + call.Tool + " did not run.\n" + strings.TrimPrefix(Explain(err), "[appa] ")
		return denial, nil
	case err != nil:
		return decision{}, err
	case d.Release != nil && d.Release.Spawn:
		return decision{Decision: "allow_call", SpawnBinding: d.Release.Call.ID}, nil
	case d.Release != nil:
		return decision{Decision: "allow_call"}, nil
	}
	denial.Feedback = d.Block.Feedback()
	config := s.guard.Config()
	for _, o := range d.Block.Offers {
		shown := offer{ID: o.ID}
		if o.Plan.ReturnSanitizer != "" {
			shown.Returns = map[string]string{"sanitizer": o.Plan.ReturnSanitizer}
		} else if o.Plan.Spawn {
			shown.Returns = "as_spoken"
		}
		denial.Offers = append(denial.Offers, shown)
		if text := reviewText(config, call, o.Plan); text != "" && s.takesRulings(e) {
			denial.Review = append(denial.Review, review{o.ID, text})
		}
	}
	return denial, nil
}

// reviewText is all that a person approves by ruling on a plan, or "" if the plan asks no person.
func reviewText(config *appa.Config, call flow.Call, plan trajectory.Plan) string {
	var text strings.Builder
	for _, ruling := range plan.Rulings {
		if config == nil {
			break
		}
		if b := config.Externals.Bindings[appa.Service{Kind: trajectory.AskAuthority, Name: ruling.Authority}]; b == nil || b.Builtin != "hitl" {
			continue
		}
		fmt.Fprintf(&text, "%s is asked to approve %s with %s, although:\n", ruling.Authority, call.Tool, encode(call.Arguments))
		for _, gap := range ruling.Gaps {
			fmt.Fprintf(&text, "- %s\n", gap.Describe(config.Policy.Chain))
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// takesRulings demands a token, since an agent that can reach an open port could approve its own calls.
func (s *server) takesRulings(e *event) bool {
	return adapters[e.Adapter].reviews && s.Token.Reveal() != ""
}

func (s *server) checkRuling(e *event, call flow.Call) error {
	switch {
	case e.Ruling == "":
		return nil
	case e.Ruling != "approve" && e.Ruling != "deny":
		return malformed(`"ruling" is neither "approve" nor "deny"`)
	case call.Tool != appa.ControlTool:
		return malformed(`only a call of execute_remedy_plan carries a "ruling"`)
	case !s.takesRulings(e):
		return malformed(`this host cannot give a "ruling"`).Hintf(`use the adapter "generic", and start the guard with a token that the agent cannot read`)
	}
	return nil
}

func toolResult(ctx context.Context, t *Trajectory, result Result) (decision, error) {
	switch delivery, err := t.Finish(ctx, result); {
	case err != nil && codeOf(err) == errcode.GuardResultUnknown:
		return decision{Decision: "block", Reason: Explain(err)}, nil
	case err != nil:
		return decision{}, err
	case delivery.Kind == flow.Replaced:
		return decision{Decision: "deliver_value", Value: &delivery.Value}, nil
	case delivery.Kind == flow.AsIs:
		return ack, nil
	default:
		return decision{Decision: "replace_output", Output: delivery.Reason}, nil
	}
}

func childEnd(ctx context.Context, t *Trajectory, answer *string) (decision, error) {
	if answer == nil || *answer == "" {
		return ack, t.EndTurn(ctx)
	}
	switch delivery, err := t.Return(ctx, *answer); {
	case err != nil:
		return decision{}, err
	case delivery.Kind == flow.Replaced:
		return decision{Decision: "child_return", Value: &delivery.Value}, nil
	case delivery.Kind == flow.AsIs:
		return ack, nil
	default:
		return decision{Decision: "block", Reason: delivery.Reason}, nil
	}
}
