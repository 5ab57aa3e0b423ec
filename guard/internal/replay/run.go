package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"touba/flow"
	"touba/flow/trajectory"
	"touba/gate/consult"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// A Status is how a step or a trace ended.
type Status string

// The statuses.
const (
	Passed    Status = "ok"
	Failed    Status = "failed"
	CannotRun Status = "cannot_run"
)

// A Result is the outcome of one step.
type Result struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Tool   string `json:"tool"`
	Status Status `json:"status"`
	Want   string `json:"want"`
	// Got is "allow", "deny", or the offers joined by "|".
	Got string `json:"got,omitempty"`
	// Accepted means that the step accepted a narrowing.
	Accepted bool   `json:"accepted,omitzero"`
	Feedback string `json:"feedback,omitempty"`
	// Code and Detail say why the step cannot run, or why its arguments were rejected.
	Code   diag.Code `json:"code,omitempty"`
	Detail string    `json:"detail,omitempty"`
}

// Passed reports whether the step got the decision that it expects.
func (r Result) Passed() bool { return r.Status == Passed }

// Failed reports whether the step got another decision.
func (r Result) Failed() bool { return r.Status == Failed }

// CouldNotRun reports whether the step got no decision.
func (r Result) CouldNotRun() bool { return r.Status == CannotRun }

// StandIn answers in place of the real services. Every authority approves, and every sanitizer returns its input.
func StandIn(q trajectory.Question) []byte {
	switch q.Kind {
	case trajectory.AskAuthority:
		return consult.Ruling(true, "")
	case trajectory.AskSanitizer:
		return consult.Rewrite(q, func(body string) string { return body })
	}
	return nil
}

// Run replays a trace on a fresh trajectory, and stops at the first step that does not pass.
func Run(ctx context.Context, policy *trajectory.Policy, client *consult.Client, trace Trace) []Result {
	p := &player{ctx: ctx, agent: policy.NewFamily(trace.Path, "").Root()}
	p.client = client.With(func(o *consult.Options) {
		log := o.Log
		o.Log = func(r consult.Record) error {
			if r.Error != "" && r.Question.Kind != trajectory.AskContext && p.unanswered == nil {
				p.unanswered = &r
			}
			if log == nil {
				return nil
			}
			return log(r)
		}
	})
	var results []Result
	for _, step := range trace.Steps {
		result := Result{File: trace.Path, Line: step.Line, Tool: step.Tool, Status: Passed, Want: step.Want.String()}
		if err := p.play(step, &result); err != nil {
			problem := diag.From(err, "")
			result.Status, result.Code, result.Detail = CannotRun, problem.Code, problem.Message
			if p.unanswered != nil {
				problem.Hint = p.unanswered.Detail
			}
			if problem.Hint != "" {
				result.Detail += "; " + problem.Hint
			}
		}
		results = append(results, result)
		if result.Status != Passed {
			break
		}
	}
	return results
}

type player struct {
	ctx    context.Context
	client *consult.Client
	agent  *trajectory.Trajectory
	// unanswered is the first question that got no answer. It explains a step that cannot run.
	unanswered *consult.Record
}

func (p *player) play(step Step, result *Result) error {
	var decision trajectory.Decision
	arguments, err := flow.ParseArguments(step.Arguments)
	if err == nil {
		decision, err = p.propose(flow.Call{Tool: step.Tool, Arguments: arguments})
	}
	var offers []trajectory.Offer
	switch problem, _ := errors.AsType[*diag.Diagnostic](err); {
	case problem != nil && problem.Code == errcode.CallArgumentsInvalid:
		// Arguments that do not fit their contract are a denial with no offer.
		result.Got, result.Feedback, result.Code, result.Detail = "deny", "[appa] Blocked: "+problem.Message, problem.Code, problem.Message
	case err != nil:
		return err
	case decision.Block != nil:
		offers = decision.Block.Offers
		result.Got, result.Feedback = describe(offers), decision.Block.Feedback()
	default:
		result.Got = "allow"
	}

	switch i := slices.IndexFunc(offers, func(o trajectory.Offer) bool { return step.Want.matches(o.Plan) }); {
	case i >= 0:
		result.Accepted = offers[i].Plan.IsAcceptance()
		return p.take(offers[i])
	case offers != nil || result.Got != step.Want.Kind:
		result.Status = Failed
	case decision.Release != nil:
		return p.finish(decision.Release)
	}
	return nil
}

func (p *player) propose(call flow.Call) (trajectory.Decision, error) {
	return consult.Settle(p.ctx, p.client, func(a trajectory.Answers) (trajectory.Decision, error) { return p.agent.Propose(call, a) })
}

// take takes an offer, and runs the call to its end. If the call is still blocked after a sanitizer, it takes the first new offer.
func (p *player) take(offer trajectory.Offer) error {
	taken, err := consult.Settle(p.ctx, p.client, func(a trajectory.Answers) (trajectory.Taken, error) { return p.agent.Take(offer.ID, nil, a) })
	switch {
	case err != nil || taken.Kind == trajectory.Returned:
		return err
	case taken.Kind == trajectory.Declined:
		return fmt.Errorf("the authority %q denied it: %s", taken.Authority, cmp.Or(taken.Reason, "it gave no reason"))
	case taken.Kind == trajectory.StillBlocked:
		return p.takeFirst(taken.Block)
	}
	decision, err := p.propose(taken.Call)
	switch {
	case err != nil:
		return err
	case decision.Release == nil:
		return errors.New("it is blocked again after the offer was taken, so a membership source has changed its answer")
	}
	return p.finish(decision.Release)
}

func (p *player) takeFirst(block *trajectory.Block) error {
	if len(block.Offers) == 0 {
		return fmt.Errorf("after the sanitizer it is still blocked, with no offer: %s", strings.ReplaceAll(block.Feedback(), "\n", " "))
	}
	return p.take(block.Offers[0])
}

// finish lets a call succeed with an empty body.
func (p *player) finish(r *trajectory.Release) error {
	delivery, err := consult.Settle(p.ctx, p.client, func(a trajectory.Answers) (trajectory.Delivery, error) {
		return p.agent.Finish(r.Call.ID, flow.Succeeded, new(""), a)
	})
	switch {
	case err != nil:
		return err
	case delivery.Block != nil:
		return p.takeFirst(delivery.Block)
	case delivery.Kind == flow.Withheld && !r.Withhold && p.unanswered != nil:
		return fmt.Errorf("the sanitizer %q gave no answer: %s", r.Sanitizer, p.unanswered.Error)
	case delivery.Kind == flow.Withheld && !r.Withhold:
		return fmt.Errorf("the answer of the sanitizer %q is invalid", r.Sanitizer)
	}
	return nil
}

// describe formats offers as the expectations that would take them.
func describe(offers []trajectory.Offer) string {
	var kinds []string
	for _, offer := range offers {
		plan, kind := offer.Plan, "allow"
		switch sanitizer := cmp.Or(plan.InputSanitizer, plan.OutputSanitizer); {
		case sanitizer != "":
			kind = "sanitizer " + sanitizer
		case plan.Withhold:
			kind = "withhold"
		case len(plan.Rulings) > 0:
			var names []string
			for _, ruling := range plan.Rulings {
				names = append(names, ruling.Authority)
			}
			kind = "authority " + strings.Join(slices.Sorted(slices.Values(names)), "+")
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return cmp.Or(strings.Join(kinds, "|"), "deny")
}
