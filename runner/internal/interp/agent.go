package interp

import (
	"fmt"
	"slices"

	"touba/air"
	"touba/gate/provider"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
	"touba/manifest"
	"touba/trace/event"
)

// An invocation is one call of an agent. Its frame has the agent as its
// procedure, so what the model picks is checked as the agent's own call.
// The frame's outer context is the agent's one label: its inputs, its context
// and all that the model has been shown.
type invocation struct {
	*frame
	at       site
	provider *manifest.Provider
	request  provider.Request
	// attempts counts the requests to the provider, and observed the bytes of the observations.
	attempts, observed int
	// hidden holds the value behind each reference.
	hidden map[string]result
	// approvals holds those that the model has been shown, which are the only ones that it can write.
	approvals []*value.Record
}

func (f *frame) callAgent(agent *procedure, args arguments, at site, path string) (result, error) {
	if err := f.checkCaller(agent, at, path); err != nil {
		return result{}, err
	}
	inner, err := f.enter(agent, args, path)
	if err != nil {
		return result{}, err
	}
	a := &invocation{frame: inner, at: at, provider: f.host.Provider(agent.Ref), hidden: map[string]result{}}
	a.agent, a.outer = a, a.outer.and(args.marks...)
	a.request.InvocationID = invocationID(f.RunID, f.Salt+path)
	a.note(event.AgentInterfaceEntered.With(event.Capabilities{Refs: agent.Uses}))

	run := a.converse
	if a.provider == nil {
		run = a.useOnlyCapability
	}
	gave, err := run()
	if err == nil {
		gave.mark, err = a.markAnswer(gave.mark)
	}
	if err == nil {
		a.note(event.AgentInterfaceResultReturned.With(event.Steps{Count: a.request.Step}))
	}
	return gave, err
}

func (a *invocation) note(data event.Data) {
	a.record(a.at, a.path, data.In(event.Invocation{Agent: a.proc.Ref, ID: a.request.InvocationID, Step: a.request.Step}))
}

// useOnlyCapability serves an agent that has no provider, and needs none since it has no choice.
func (a *invocation) useOnlyCapability() (result, error) {
	name := a.proc.Ref.Name()
	if len(a.proc.Uses) != 1 {
		return result{}, diag.Errorf(errcode.AgentDecisionRequired, "%s needs a model to decide for it", name).Hintf(`add a "provider" to the manifest`)
	}
	gave, err := a.use(provider.Action{Target: string(a.proc.Uses[0])})
	if err != nil || a.proc.Gives == "" {
		return gave, err
	}
	var fits bool
	if gave.Value, fits = value.Fit(gave.Value, a.proc.Gives); !fits || !a.readable(a.procedures[a.proc.Uses[0]]) {
		return result{}, diag.Errorf(errcode.AgentInterfaceResultTypeMismatch, "%s gives %s, and its only capability does not", name, a.proc.Gives).
			Hintf(`add a "provider" to the manifest, or make the two agree`)
	}
	return gave, nil
}

// converse asks the model until it answers. Each selection and each review is a step.
func (a *invocation) converse() (result, error) {
	if err := a.describe(); err != nil {
		return result{}, err
	}
	r := &a.request
	// A process is first shown a summary, and the catalogue when it asks for it.
	summary := a.provider.Kind == "process"
	for showCatalogue := a.CatalogueFirst; ; {
		switch {
		case r.Step >= a.Limits.AgentSteps:
			r.Mode = provider.Finalization
		case summary && !showCatalogue:
			r.Mode = provider.Summary
		default:
			r.Mode = provider.Capabilities
		}
		reply, err := a.decide()
		if err != nil {
			return result{}, err
		}
		var only provider.Action
		if len(reply.Actions) == 1 {
			only = reply.Actions[0]
		}
		showCatalogue = only.Kind == provider.ShowCapability
		switch {
		case only.Kind == provider.Answer:
			return a.answer(only.Value)
		case r.Mode == provider.Finalization:
			a.note(event.AgentStepLimitExceeded.With(event.StepLimit{Limit: a.Limits.AgentSteps}))
			return result{}, diag.Errorf(errcode.AgentStepLimitExceeded, "%s gave no answer within %d steps", a.proc.Ref.Name(), a.Limits.AgentSteps).
				Hintf("narrow its task, or raise --max-agent-steps")
		case only.Kind == provider.GiveUp:
			return result{}, diag.Errorf(errcode.AgentCannotComplete, "%s says that it cannot complete its task", a.proc.Ref.Name()).
				Notef(diag.Place{}, "its reason: %.1000s", only.Text).Hintf("check its inputs, and whether its `uses` suffice")
		case showCatalogue && r.Mode != provider.Summary:
			return result{}, diag.Errorf(errcode.AgentDecisionProviderNoSelection, "the provider of %s asked for the capabilities that it had just been shown", a.proc.Ref.Name()).
				Hintf(`in the mode "capabilities", select one or answer`)
		case showCatalogue:
			a.note(event.AgentDecisionCatalogRequested.With(event.None{}))
		default:
			if err := a.takeTurn(reply); err != nil {
				return result{}, err
			}
		}
	}
}

// takeTurn carries out a reply's actions in order, and gives each an observation.
func (a *invocation) takeTurn(reply *provider.Reply) error {
	r := &a.request
	turn, first := len(r.Turns), r.Step
	r.Turns = append(r.Turns, provider.Turn{Reply: reply})
	for _, action := range reply.Actions {
		o := provider.Observation{Step: r.Step, Action: action.Kind}
		var err error
		switch {
		case action.Kind != provider.Select && action.Kind != provider.Review:
			o.Refusal = "Not accepted: make this call alone, once you have seen the results of the others."
		case r.Step >= a.Limits.AgentSteps:
			o.Refusal = "Not run: you have no steps left."
		case action.Kind == provider.Review:
			err = a.review(action.Text, &o)
		default:
			err = a.carryOut(action, &o)
		}
		if err == nil {
			err = a.observe(turn, o)
		}
		if err != nil {
			return err
		}
	}
	// A reply that does nothing still costs a step, so that the loop ends.
	r.Step = max(r.Step, first+1)
	return nil
}

// stepPath names the present step among the agent's.
func (a *invocation) stepPath() string { return fmt.Sprintf("%s/s%d", a.path, a.request.Step) }

// use calls the capability that the model selected, if the agent may.
func (a *invocation) use(action provider.Action) (result, error) {
	target := air.Ref(action.Target)
	if !slices.Contains(a.proc.Uses, target) {
		refusal := event.Selection{Reason: "capability_not_declared_in_uses"}
		// What a model makes up could be data, which no trace holds.
		if a.procedures[target] != nil {
			refusal.Target = target
		}
		a.note(event.AgentCapabilityRefused.With(refusal))
		return result{}, diag.Errorf(errcode.AgentCapabilityNotAllowed, "the model of %s selected a capability that is not in its `uses`", a.proc.Ref.Name()).
			Notef(diag.Place{}, "it selected %.200q", action.Target).Hintf("if the agent should have it, add it to the agent's `uses`")
	}
	callee := a.procedures[target]
	args, err := a.arguments(callee, action.Value)
	if err != nil {
		a.note(event.AgentCapabilityRefused.With(event.Selection{Reason: "arguments_invalid", Target: target}))
		return result{}, err
	}
	a.note(event.AgentCapabilitySelected.With(event.Selection{Target: target}))
	if err := a.admit(callee, a.at, false); err != nil {
		return result{}, err
	}
	a.see(args.marks...)
	a.outer = a.outer.and(readerMarks(callee, args))
	gave, err := a.invoke(callee, args, a.at, a.stepPath())
	if err == nil {
		a.note(event.AgentCapabilityResultReturned.With(event.Selection{Target: target}))
	}
	return gave, err
}

// carryOut makes a selection, and fills in what the model is told of it.
func (a *invocation) carryOut(action provider.Action, o *provider.Observation) error {
	end := a.watch(false)
	gave, err := a.use(action)
	seen := end()
	if problem := blocked(err); problem != nil {
		// The refusal may depend on a reference, or on anything that a skill saw before it.
		a.outer = a.outer.and(seen)
		o.Refusal = a.explainBlock(problem, action.Value)
		a.note(event.AgentCapabilityBlocked.With(event.Selection{Target: air.Ref(action.Target), Code: problem.Code}))
	} else if err != nil {
		return err
	}
	callee := a.procedures[air.Ref(action.Target)]
	o.Target, o.TargetKind, o.Arguments = action.Target, string(callee.kind), action.Value
	if gave.Value != nil && err == nil && a.readable(callee) {
		o.ResultType = gave.Type().String()
		o.Value = a.present(gave, fmt.Sprintf("observation/%d", o.Step), a.request.Opaque || a.request.References && action.Hide)
	}
	a.request.Step++
	return nil
}

// review waits for a person. The agent goes on only with an approval.
func (a *invocation) review(prompt string, o *provider.Observation) error {
	a.note(event.AgentHumanReviewRequested.With(event.None{}))
	approval, err := a.host.Approve(Question{Site: a.at.traced(), Path: a.stepPath(), Subject: value.Text(prompt), Policy: &air.Approval{Review: true}})
	if err != nil {
		return err
	}
	decision := decisionOf(approval)
	if decision != "approved" {
		return &Stop{"human_approval_" + string(decision), a.at.traced()}
	}
	o.Value = map[string]any{"decision": decision, "comment": value.Plain(approval).(map[string]any)["comment"]}
	a.request.Step++
	return nil
}

// answer checks the model's final answer against the agent's `gives`.
func (a *invocation) answer(data any) (result, error) {
	a.note(event.AgentDirectAnswerReturned.With(event.None{}))
	gives := a.proc.Gives
	if gives == "" {
		gave, _ := a.read(value.TypeText, data)
		return gave, nil
	}
	gave, bad := a.read(gives, data)
	if bad != nil {
		a.note(event.AgentInterfaceRefused.With(event.Mismatch{SchemaPath: "$" + bad.Path}))
		return result{}, diag.Errorf(errcode.AgentInterfaceResultTypeMismatch, "%s gives %s, and in its model's answer %v", a.proc.Ref.Name(), gives, bad).
			Hintf("say in its `responsibility` what the answer holds, or choose a model that keeps to a schema")
	}
	return gave, nil
}

func (f *frame) checkCaller(agent *procedure, at site, path string) error {
	payload := event.Caller{Agent: agent.Ref}
	caller := "an entry has no caller"
	switch {
	case f.proc == nil:
		payload.Reason = "missing_caller_ref"
	case f.proc.kind != air.KindStrategy && f.proc.kind != air.KindAgent:
		payload.Reason, caller = "invalid_caller_kind", f.proc.Ref.Name()+" is neither a strategy nor an agent"
	case !slices.Contains(agent.CallableBy, f.proc.Ref):
		payload.Reason, caller = "caller_not_allowed", f.proc.Ref.Name()+" is not among them"
	}
	if f.proc != nil {
		payload.Caller = f.proc.Ref
	}
	if payload.Reason == "" {
		f.record(at, path, event.AgentInvocationAuthorized.With(payload))
		return nil
	}
	f.record(at, path, event.AgentInvocationRefused.With(payload))
	return diag.Errorf(errcode.UnauthorizedAgentInvocation, "only the callers in its `callable_by` may call %s, and %s", agent.Ref.Name(), caller).
		Hintf("call it from a strategy that it names")
}
