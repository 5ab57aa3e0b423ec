package interp

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"touba/gate"
	"touba/gate/provider"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
	"touba/trace/event"
)

// ErrReplyLost says that a request was sent by a process that died before the reply was journalled.
var ErrReplyLost = errors.New("the reply was lost")

// invocationID is the same on a replay, and tells nothing of what ran before.
func invocationID(runID, path string) string {
	return fmt.Sprintf("invocation:%s:%.6x", runID, sha256.Sum256([]byte(runID+path)))
}

// decide gets one reply to the present request. Every attempt is charged, a lost one too.
func (a *invocation) decide() (*provider.Reply, error) {
	a.note(event.AgentDecisionRequested.With(event.Mode{Mode: string(a.request.Mode)}))
	var wait time.Duration
	for failures := 0; ; {
		reply, err := a.attempt(wait)
		switch {
		case errors.Is(err, ErrReplyLost):
			continue
		case err != nil:
			return nil, err
		case reply.Problem == nil:
			return reply, nil
		case !reply.Retryable() || *a.provider.MaxRetries == 0:
			return nil, reply.Problem
		case failures == *a.provider.MaxRetries:
			problem := *reply.Problem
			problem.Code, problem.Message = errcode.AgentDecisionProviderRetryLimitExceeded, fmt.Sprintf("%s, on the last of %d attempts", problem.Message, failures+1)
			return nil, &problem
		}
		wait = reply.Backoff(failures)
		failures++
		a.note(event.AgentDecisionProviderRetryScheduled.With(event.Retry{Code: reply.Problem.Code, WaitMS: wait.Milliseconds()}))
	}
}

func (a *invocation) attempt(wait time.Duration) (*provider.Reply, error) {
	err := a.stopped()
	// A wait that would use up the run's time is not begun. An attempt that is paid for was made in time.
	if calls := a.providerCalls.index; err == nil && a.strand.used[calls] >= a.strand.kept.Paid[calls] {
		err = a.checkTimeAfter(wait, a.at)
	}
	if err == nil {
		err = a.charge(&a.providerCalls, a.at)
	}
	if err != nil {
		return nil, err
	}
	number := a.attempts
	a.attempts++
	a.saveStrand()
	a.note(event.AgentDecisionProviderCallAttempted.With(event.Attempt{Index: number, Provider: a.provider.Kind, Model: a.provider.Model}))
	reply, err := a.host.Decide(a.ctx, &gate.Consultation{
		Provider: a.provider, Request: &a.request, Site: a.at.traced(), Path: fmt.Sprintf("%s/d%d", a.path, number),
	}, wait)
	if err != nil {
		return nil, err
	}

	returned := event.Reply{Index: number, InputTokens: reply.InputTokens, OutputTokens: reply.OutputTokens}
	for _, action := range reply.Actions {
		returned.Actions = append(returned.Actions, string(action.Kind))
	}
	if reply.Problem != nil {
		returned.Code = reply.Problem.Code
	}
	a.note(event.AgentDecisionProviderReturned.With(returned))
	return reply, nil
}

// observe adds an observation to a turn, within the provider's budget for them.
func (a *invocation) observe(turn int, o provider.Observation) error {
	r := &a.request
	for _, t := range r.Turns {
		for _, earlier := range t.Observations {
			if o.RepeatedFrom == nil && o.Target != "" && earlier.Target == o.Target && jsonenc.Text(earlier.Arguments) == jsonenc.Text(o.Arguments) {
				o.RepeatedFrom = &earlier.Step
			}
		}
	}
	r.Turns[turn].Observations = append(r.Turns[turn].Observations, o)
	if a.observed += len(jsonenc.Text(o)); a.observed > a.provider.MaxObservationBytes {
		return diag.Errorf(errcode.AgentProviderObservationsBudgetExceeded, "the results that %s would be shown are larger than %d bytes", a.proc.Ref.Name(), a.provider.MaxObservationBytes).
			Hintf(`have its tools give less, or raise the provider's "max_observation_bytes"`)
	}
	return nil
}
