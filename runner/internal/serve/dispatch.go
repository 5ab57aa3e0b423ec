package serve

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
	"touba/runner/internal/journal"
	"touba/runner/internal/serve/inbox"
	"touba/trace"
)

const (
	// retryInterval is how long the server waits before it retries an admission or a start that failed.
	retryInterval = 5 * time.Second
	// refusedResumeInterval is longer, because each refused resume adds an event to the run's trace.
	refusedResumeInterval = 10 * time.Minute
)

func (s *server) wakeDispatcher() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// dispatch fills the free slots until ctx ends. Once a second it looks for runs
// to resume and then for queued events. When it is woken, it looks only at the queue.
func (s *server) dispatch(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var lastError string
	alsoResume := true
	for round := 0; ctx.Err() == nil; round++ {
		if p := s.current(); p.refusal == nil && !admit.KillSwitchOn(s.Layout) {
			// An error that persists is reported only once.
			if err := s.fillSlots(p, round, alsoResume); err != nil && err.Error() != lastError {
				lastError = err.Error()
				s.report(p, err)
			}
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
			alsoResume = false
		case <-ticker.C:
			alsoResume = true
		}
	}
}

// fillSlots starts all that it can, and returns the first error.
func (s *server) fillSlots(p *loadedProject, round int, alsoResume bool) (first error) {
	if alsoResume {
		first = s.resumeUnattended()
	}
	// Each round begins with a different trigger, so that a busy one cannot starve the others.
	for i := range p.triggers {
		if err := s.startQueued(p, p.triggers[(i+round)%len(p.triggers)]); err != nil {
			first = cmp.Or(first, inboxUnavailable(err))
		}
	}
	return first
}

// resumeUnattended resumes the server's runs that need no person: those that
// were interrupted, and those with a request whose deadline has passed.
func (s *server) resumeUnattended() error {
	runs, err := s.store.Runs(-1, trace.Running, trace.Interrupted)
	if err != nil {
		return err
	}
	var ids []string
	for _, run := range slices.Backward(runs) {
		// The store also lists a run as running if its process has died. Recover fails for one that is alive.
		if run.State == trace.Interrupted || !s.isBusy(run.ID) && s.Runner.Recover(s.store, run.ID) == nil {
			ids = append(ids, run.ID)
		}
	}
	pending, err := approval.Pending(s.store)
	for _, r := range pending {
		if r.Overdue(time.Now()) {
			ids = append(ids, r.RunID)
		}
	}
	for _, id := range ids {
		if s.owns(id) {
			s.execute(id, func() Outcome { return s.Runner.Resume(s.runCtx, Resume{RunID: id, Closing: s.closing}) })
		}
	}
	return err
}

// owns reports whether the server is responsible for a run, because a trigger started
// it or a decision arrived over HTTP. Any other run belongs to the person who started it.
func (s *server) owns(id string) bool {
	return journal.StartedByTrigger(s.store, id) || approval.DecidedByToken(s.store, id)
}

func (s *server) startQueued(p *loadedProject, t *trigger) error {
	// Up to one event for each slot may be starting already, so twice that many can fill all slots.
	events, err := s.inbox.Queued(string(t.Ref), 2*cap(s.slots))
	for _, e := range events {
		if s.isBusy(e.Run) {
			continue
		}
		// An earlier server may have died after it started the run, and before it took the event off the queue.
		if _, lookupErr := s.store.Run(e.Run); lookupErr == nil {
			err = errors.Join(err, s.inbox.Started(e))
			continue
		}
		s.execute(e.Run, func() Outcome { return s.runEvent(p, t, e) })
	}
	return err
}

// runEvent executes an event's run. If the run cannot start, the event stays in the queue.
func (s *server) runEvent(p *loadedProject, t *trigger, e inbox.Event) Outcome {
	return s.Runner.Start(s.runCtx, Start{
		RunID: e.Run, Entry: t.Runs, Inputs: t.withCurrentLiterals(e.Arguments), Timeout: t.timeout,
		Event: journal.TriggerEvent{Trigger: t.Ref, ID: e.ID}, Closing: s.closing,
		AfterAdmission: func(refusal error) error {
			if refusal != nil {
				s.markRefused(refusal)
				return refusal
			}
			// The literals and limits above must come from the same files as the program that was just admitted.
			if s.fileStamp() != p.fileStamp {
				return diag.Errorf(errcode.ServeUnavailable, "the project changed as the event %s was starting", e.ID).Hintf("it waits, and starts under the new files")
			}
			return nil
		},
		// If this write fails, startQueued later finds the run in the store and repeats it.
		Started: func() { _ = s.inbox.Started(e) },
	})
}

func (s *server) isBusy(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busy[id]
}

// execute calls run in a new goroutine. It does nothing if no slot is free, or if the server is already busy with that run.
func (s *server) execute(id string, run func() Outcome) {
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
		outcome := run()
		<-s.slots
		s.logOutcome(id, outcome)
		time.AfterFunc(outcome.retryDelay(), func() {
			s.mu.Lock()
			delete(s.busy, id)
			s.mu.Unlock()
			s.wakeDispatcher()
		})
	})
}

// retryDelay returns how long the dispatcher must leave the run alone.
func (o Outcome) retryDelay() time.Duration {
	switch {
	case o.Reason == string(errcode.TraceWriteFailed) || o.NotStarted:
		return retryInterval
	case o.FailedButResumable:
		return refusedResumeInterval
	}
	return 0
}

func (s *server) logOutcome(id string, o Outcome) {
	s.reportProblems(o.Problems)
	switch {
	case o.Interrupted:
		s.logf("%s: interrupted (%s); the server resumes it once the store can be written", id, o.Reason)
	case o.NotStarted || o.FailedButResumable:
		s.logf("%s: not started (%s); nothing is lost, and it can start once the cause is removed", id, o.Reason)
	default:
		s.logf("%s: %s (%s)", id, o.Status, o.Reason)
		for _, request := range o.Requests {
			s.logf("%s: waits for %s, at %s", id, request.ID, request.Source)
		}
	}
}
