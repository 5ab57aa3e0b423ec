package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"touba/gate/admit"
	"touba/trace"
	"touba/trace/event"
)

// The reasons of a cancelled run.
const (
	reasonCancelled  = "cancelled"
	reasonTimeout    = "timeout"
	reasonKillSwitch = "kill_switch"
)

// pollInterval is how often a run looks for a request from another process.
const pollInterval = 15 * time.Millisecond

// A stopRequest says why a run is being cancelled, and on whose authority.
type stopRequest struct{ reason, source, detail string }

func (r *stopRequest) Error() string { return r.detail }

var (
	cancelCommand = &stopRequest{reasonCancelled, "cancel_command", "`touba cancel` asked for it"}
	projectSwitch = &stopRequest{reasonKillSwitch, "project", "the project's kill switch is on; `touba kill-switch off` allows runs again"}
)

// A Signal is a cause for the context given to [Run], which has the trace name the signal that ended the run.
type Signal struct{ os.Signal }

func (s Signal) Error() string { return fmt.Sprintf("it got the signal %q", s.Signal) }

// watch sets s.ctx, and ends it on any request to stop until the function that it returns is called.
func (s *session) watch(outer context.Context) (end func()) {
	o := s.options
	s.ctx, s.stop = context.WithCancelCause(context.WithoutCancel(outer))
	poll := func() {
		switch request := s.claim.request(); {
		case request != nil:
			s.stop(request)
		case admit.KillSwitchOn(s.Layout):
			s.stop(projectSwitch)
		case outer.Err() != nil && o.service != nil:
			s.stop(errSuspended)
		case outer.Err() != nil:
			s.stop(hostRequest(outer))
		}
	}
	if o.KillSwitch {
		s.stop(&stopRequest{reasonKillSwitch, "runtime", "--kill-switch-enabled was given"})
	}
	poll()
	if o.CancelBeforeDispatch {
		s.stop(&stopRequest{reasonCancelled, "cli", "--cancel-before-dispatch was given"})
	}

	var expired <-chan time.Time
	if o.Timeout > 0 {
		expired = time.After(o.Timeout - s.ActiveTime())
		if s.ActiveTime() >= o.Timeout {
			s.stop(timeoutRequest(o.Timeout))
		}
	}
	finished, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for s.ctx.Err() == nil {
			select {
			case <-ticker.C:
				poll()
			case <-outer.Done():
				poll()
			case <-expired:
				s.stop(timeoutRequest(o.Timeout))
			case <-s.ctx.Done():
			case <-finished:
				return
			}
		}
		// The handlers are already being ended, so a slow disk delays only the record.
		s.noteStop()
		_ = s.recorder.Sync() // The closing Sync returns the same failure.
	}()
	return func() {
		close(finished)
		<-gone
	}
}

func timeoutRequest(timeout time.Duration) *stopRequest {
	return &stopRequest{reasonTimeout, "timeout", fmt.Sprintf("it was still going after its timeout of %v", timeout)}
}

func hostRequest(ctx context.Context) *stopRequest {
	cause := context.Cause(ctx)
	if _, ok := errors.AsType[Signal](cause); ok {
		return &stopRequest{reasonCancelled, "signal", cause.Error()}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return &stopRequest{reasonTimeout, "host", "its deadline passed"}
	}
	return &stopRequest{reasonCancelled, "host", "the program that started it cancelled it"}
}

// noteStop records the request to stop, once, if there has been one.
func (s *session) noteStop() {
	if request, ok := errors.AsType[*stopRequest](context.Cause(s.ctx)); ok {
		s.stopNoted.Do(func() { recordRequest(s.recorder, request) })
	}
}

func recordRequest(r *trace.Recorder, request *stopRequest) {
	switch request.reason {
	case reasonTimeout:
		r.Record(trace.Draft{Data: event.RunTimeoutExceeded.With(event.None{})})
	case reasonKillSwitch:
		r.Record(trace.Draft{Data: event.KillSwitchEnabled.With(event.KillSwitch{Scope: request.source})})
	}
	r.Record(trace.Draft{Data: event.RunCancelRequested.With(event.CancelRequest{Reason: request.reason, Source: request.source}), Message: request.detail})
	r.SetState(trace.CancelRequested, request.reason)
}

func cancelledEvent(request *stopRequest) trace.Draft {
	return trace.Draft{Data: event.RunCancelled.With(event.Reason{Reason: request.reason})}
}
