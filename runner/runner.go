// Package runner admits a project and executes its AIR.
//
//	result := runner.Run(ctx, runner.Options{
//		Layout: manifest.Layout{Dir: "."},
//		Inputs: []byte(`{"name": "Ada"}`),
//	})
//
// It trusts no compiler and builds nothing. It enforces the project's lock if
// there is one, sends every tool call through the gate, and leaves a trace in
// the project's store whatever the outcome. A run that waits for a person, or
// whose process died, goes on with [Resume]; [Serve] starts runs from triggers.
package runner

import (
	"cmp"
	"context"
	"time"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/trace"
)

// A Diagnostic is an error or a warning: its code, cause, place and next step.
type Diagnostic = diag.Diagnostic

// The limits that apply when [Options] leaves them at zero, and the highest call depth.
const (
	defaultLoopIterations = 10_000
	defaultCallDepth      = 64
	defaultAgentSteps     = 8
	greatestCallDepth     = 2_000
)

// Options says what to run, and within which limits.
type Options struct {
	Layout manifest.Layout
	// Entry is a name or a reference. Empty chooses the one strategy that stands out.
	Entry string
	// Inputs is a JSON object keyed by parameter name. TextInputs adds values
	// as a person types them, each read by its parameter's type.
	Inputs     []byte
	TextInputs map[string]string

	// Limits can only lower those of the program and the manifest.
	Limits            air.Limits
	MaxLoopIterations int
	MaxCallDepth      int
	// MaxAgentSteps bounds the selections and the reviews of one invocation of an agent.
	MaxAgentSteps int
	// CatalogueFirst shows a provider of the kind "process" the capabilities without a summary before them.
	CatalogueFirst bool
	// Timeout, unless zero, cancels the run after that much active time.
	Timeout time.Duration
	Trust   Trust

	// CancelBeforeDispatch and KillSwitch cancel the run as it starts, and
	// CancelOnPause where it would wait for a person.
	CancelBeforeDispatch, KillSwitch, CancelOnPause bool

	Observer Observer

	// service is set for a run that [Serve] starts or resumes.
	service *service
	// triggered says that the entry is a trigger's target, which "entries" does not limit.
	triggered bool
}

// An Observer hears of a run while it goes. Any of its functions may be nil.
type Observer struct {
	// Started is called once the run can be cancelled by its identifier.
	Started func(runID string)
	Warning func(*Diagnostic)
	Message func(string)
	// ShowStderr adds the end of a failed handler's standard error to the failure.
	ShowStderr bool
}

// A Status is the kind of a run's outcome.
type Status string

// The statuses, each with its reasons.
const (
	// Success: "completed".
	Success Status = "success"
	// Failure: the error's name.
	Failure Status = "failure"
	// Stopped: "explicit_stop", "human_approval_rejected" or "human_approval_expired"; or
	// a pause, "human_approval_pending", "user_input_pending" or "unknown_outcome_pending".
	Stopped Status = "stopped"
	// Cancelled: "cancelled", "timeout" or "kill_switch".
	Cancelled Status = "cancelled"
)

// A Result is the outcome of a run.
type Result struct {
	// RunID is empty if the run was refused before it had a trace.
	RunID  string
	Status Status
	Reason string
	// Value is the JSON of what the entry gave, or nil.
	Value    []byte
	Messages []string
	// Problems explains a failure. The first has the code that Reason holds.
	Problems []*Diagnostic
	// Detail says who cancelled a run, or where it stopped.
	Detail string
	// Requests holds what a paused run waits for.
	Requests []Request
	// Resumable says that the run has not ended: it is paused or interrupted, or a resume was refused.
	Resumable bool
	// Interrupted says that the store could not be written after the run had begun.
	// Such a run is resumed and not started again, since its calls may have taken effect.
	Interrupted bool
}

func (r *Result) fail(err error) *Result {
	r.Problems = diag.All(err, errcode.InternalError)
	r.Status, r.Reason, r.Value = Failure, string(r.Problems[0].Code), nil
	return r
}

// Run executes one entry to its end or its first pause. When ctx ends, so do
// the run and its handlers. Every outcome, a refusal included, is in the result.
func Run(ctx context.Context, o Options) *Result {
	if err := o.check(); err != nil {
		return new(Result).fail(err)
	}
	layout, err := o.Layout.Resolve()
	if err != nil {
		return new(Result).fail(err)
	}
	a, err := admitRun(layout, &o)
	if err != nil {
		return refuse(layout, a, err)
	}
	defer a.Close()

	s, err := newSession(a.Layout, &o, trace.NewRunID())
	if err != nil {
		return new(Result).fail(err)
	}
	defer s.close()
	return s.begin(ctx, a)
}

func (o *Options) check() error {
	o.MaxLoopIterations = cmp.Or(o.MaxLoopIterations, defaultLoopIterations)
	o.MaxCallDepth = cmp.Or(o.MaxCallDepth, defaultCallDepth)
	o.MaxAgentSteps = cmp.Or(o.MaxAgentSteps, defaultAgentSteps)
	switch {
	case o.MaxLoopIterations < 0 || o.MaxAgentSteps < 0 || o.Timeout < 0:
		return negativeLimit()
	case o.MaxCallDepth < 0 || o.MaxCallDepth > greatestCallDepth:
		return diag.Errorf(errcode.ArgumentsInvalid, "the call depth must be from 1 to %d", greatestCallDepth).
			Hintf("a loop or a comprehension needs no depth")
	}
	for budget, limit := range o.Limits {
		least, known := leastLimits[budget]
		if !known {
			return diag.Errorf(errcode.ArgumentsInvalid, "there is no budget %q", budget).Hintf("the budgets are %q", air.Budgets())
		}
		if limit < least {
			return diag.Errorf(errcode.ArgumentsInvalid, "%s must be at least %d", budget, least).Hintf("leave it out for no limit")
		}
	}
	return nil
}

func negativeLimit() error {
	return diag.Errorf(errcode.ArgumentsInvalid, "a limit is negative").Hintf("give a positive one, or none")
}

var leastLimits = map[air.Budget]int64{
	air.MaxRunMS: 1, air.MaxSteps: 1, air.MaxToolCalls: 0, air.MaxAgentInvocations: 0, air.MaxProviderCalls: 0,
}
