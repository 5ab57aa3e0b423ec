package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"touba/gate/admit"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/runner/internal/approval"
	"touba/runner/internal/inbox"
	"touba/runner/internal/journal"
	"touba/trace"
	"touba/trace/event"
)

const (
	// retryInterval is how long a server leaves alone what it could not start.
	retryInterval = 5 * time.Second
	// mostQueued bounds the events of one webhook that wait for their runs.
	mostQueued = 10_000
)

// accept counts an event against its trigger's quota and queues it, in one commit.
func (s *server) accept(t *trigger, e *inbox.Event, queueLength int64) error {
	e.Trigger, e.Run = string(t.Ref), trace.NewRunID()
	now := time.Now()
	err := s.inbox.Accept(e, now, t.perDay, queueLength)
	if err == nil {
		s.logf("%s: accepted the event %s as %s", t.Ref.Name(), e.ID, e.Run)
		s.nudge()
	}
	if !errors.Is(err, inbox.ErrQuota) {
		return err
	}
	problem := diag.Errorf(errcode.TriggerRateLimited, "%s has had its %d runs of this UTC day", t.Ref.Name(), t.perDay).Hintf("try tomorrow, or raise `max_runs_per_day`")
	s.mu.Lock()
	day := now.UTC().Format(time.DateOnly)
	first := s.overQuota[t] != day
	s.overQuota[t] = day
	s.mu.Unlock()
	if first {
		s.traceRefusal(t, e.ID, problem, event.TriggerRateLimited)
	}
	return problem
}

// traceRefusal gives a refused event a trace of its own.
func (s *server) traceRefusal(t *trigger, id string, problem *diag.Diagnostic, more ...event.Kind[event.Trigger]) {
	s.logf("%s: refused the event %s: %s", t.Ref.Name(), id, problem.Message)
	r := s.store.Begin(trace.Run{ID: trace.NewRunID(), Entry: t.Runs})
	for _, kind := range append(more, event.TriggerEventRefused) {
		r.Record(trace.Draft{Data: kind.With(event.Trigger{Ref: t.Ref, EventID: &id, Code: problem.Code}), Message: problem.Message})
	}
	r.SetState(trace.Refused, string(problem.Code))
	if err := r.Sync(); err != nil {
		s.report(s.current().admission, err)
	}
}

// keepSchedules fires each schedule at its times. One that passes while no
// server runs, or while its last event still waits, is left out.
func (s *server) keepSchedules(ctx context.Context) {
	for last := time.Now(); sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second))) == nil; {
		now, setup := time.Now(), s.current()
		for _, t := range setup.triggers {
			if t.next == nil || t.next(last).After(now) || admit.KillSwitchOn(s.layout) {
				continue
			}
			arguments, problem := t.arguments(setup.admission, nil)
			e := inbox.Event{ID: t.next(last).UTC().Format(time.RFC3339), Arguments: arguments}
			if problem != nil {
				s.traceRefusal(t, e.ID, problem)
				continue
			}
			err := s.accept(t, &e, 1)
			if _, refused := errors.AsType[*diag.Diagnostic](err); err != nil && !refused {
				s.logf("%s: left out %s: %v", t.Ref.Name(), e.ID, err)
			}
		}
		last = now
	}
}

func (s *server) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// dispatch gives each free slot to a run that should go on, or else to a queued event.
func (s *server) dispatch(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var lastFailure string
	for sweep, round := true, 0; ctx.Err() == nil; round++ {
		if setup := s.current(); setup.refusal == nil && !admit.KillSwitchOn(s.layout) {
			var err error
			if sweep {
				err = s.resumeUnattended()
			}
			// The triggers take turns at being first.
			for i := range setup.triggers {
				if failure := s.startQueued(setup, setup.triggers[(i+round)%len(setup.triggers)]); failure != nil {
					err = cmp.Or(err, inboxUnavailable(failure))
				}
			}
			if err != nil && err.Error() != lastFailure {
				lastFailure = err.Error()
				s.report(setup.admission, err)
			}
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
			sweep = false
		case <-ticker.C:
			sweep = true
		}
	}
}

// resumeUnattended goes on with the server's runs that need nobody: those
// that were interrupted, and those with a request that is past its deadline.
func (s *server) resumeUnattended() error {
	runs, err := s.store.Runs(-1, trace.Running, trace.Interrupted)
	if err != nil {
		return err
	}
	var ids []string
	for _, run := range slices.Backward(runs) {
		// One that looks to be running has either died or has its claim taken.
		if run.State == trace.Interrupted || !s.has(run.ID) && settle(s.layout, s.store, run.ID, nil) == nil {
			ids = append(ids, run.ID)
		}
	}
	pending, err := Pending(s.store)
	for _, r := range pending {
		if r.Overdue(time.Now()) {
			ids = append(ids, r.RunID)
		}
	}
	for _, id := range ids {
		if s.owns(id) {
			s.launch(id, func() *Result { return Resume(s.runs, s.resumeOptions(id)) })
		}
	}
	return err
}

// owns reports whether a trigger started a run, or a token has decided in it. Nobody has such a run at a command line.
func (s *server) owns(id string) bool {
	return journal.StartedByTrigger(s.store, id) || approval.DecidedByToken(s.store, id)
}

func (s *server) resumeOptions(id string) ResumeOptions {
	return ResumeOptions{Layout: s.Layout, Run: id, Trust: s.Trust, service: &service{closing: s.closing}}
}

func (s *server) startQueued(from *setup, t *trigger) error {
	events, err := s.inbox.Queued(string(t.Ref), 2*cap(s.slots))
	for _, e := range events {
		if s.has(e.Run) {
			continue
		}
		// An earlier server may have died between starting the run and noting that.
		if _, unknown := s.store.Run(e.Run); unknown == nil {
			err = errors.Join(err, s.inbox.Started(e))
			continue
		}
		s.launch(e.Run, func() *Result { return s.runEvent(from, t, e) })
	}
	return err
}

// runEvent starts an event's run. If the project is not admitted, the event stays in the queue.
func (s *server) runEvent(from *setup, t *trigger, e inbox.Event) *Result {
	o := &Options{
		Entry: string(t.Runs), Inputs: t.withLiterals(e.Arguments), Timeout: t.timeout, Trust: s.Trust,
		service:   &service{event: &journal.TriggerEvent{Trigger: t.Ref, ID: e.ID}, closing: s.closing},
		triggered: true,
		// If this fails, the next look at the queue finds the run and tries again.
		Observer: Observer{Started: func(string) { _ = s.inbox.Started(e) }},
	}
	if err := o.check(); err != nil {
		return new(Result).fail(err)
	}
	a, err := admitRun(s.layout, o)
	if err != nil {
		s.loading.Lock()
		defer s.loading.Unlock()
		s.setup = &setup{admission: a, refusal: err, stamp: s.stamp(), at: time.Now()}
		r := new(Result).fail(err)
		a.mask(r)
		return r
	}
	defer a.Close()
	// The trigger's literals and limits must be those of the files that were admitted.
	if s.stamp() != from.stamp {
		return new(Result).fail(diag.Errorf(errcode.ServeUnavailable, "the project changed as the event %s was starting", e.ID).Hintf("it waits, and starts under the new files"))
	}
	session, err := newSession(s.layout, o, e.Run)
	if err != nil {
		return new(Result).fail(err)
	}
	defer session.close()
	return session.begin(s.runs, a)
}

func (s *server) has(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busy[id]
}

// launch gives a run a turn, if a slot is free and the server does not have the run already.
func (s *server) launch(id string, turn func() *Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy[id] {
		return
	}
	select {
	case s.slots <- struct{}{}:
	default:
		return
	}
	s.busy[id] = true
	s.work.Go(func() {
		r := turn()
		<-s.slots
		s.logOutcome(id, r)
		var rest time.Duration
		switch {
		case r.Reason == string(errcode.TraceWriteFailed) || r.Status == Failure && r.RunID == "":
			rest = retryInterval
		case r.Status == Failure && r.Resumable:
			// Each refusal adds to the run's trace.
			rest = 10 * time.Minute
		}
		time.AfterFunc(rest, func() {
			s.mu.Lock()
			delete(s.busy, id)
			s.mu.Unlock()
			s.nudge()
		})
	})
}

func (s *server) logOutcome(id string, r *Result) {
	for _, problem := range r.Problems {
		if s.Problem != nil {
			s.Problem(problem)
		}
	}
	if r.Interrupted {
		s.logf("%s: interrupted (%s); the server resumes it once the store can be written", id, r.Reason)
		return
	}
	if r.Status == Failure && (r.Resumable || r.RunID == "") {
		s.logf("%s: not started (%s)", id, r.Reason)
		return
	}
	s.logf("%s: %s (%s)", id, r.Status, r.Reason)
	for _, request := range r.Requests {
		s.logf("%s: waits for %s, at %s", id, request.ID, request.Source)
	}
}
