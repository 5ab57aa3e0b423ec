package runner

import (
	"touba/runner/internal/interp"
	"touba/runner/internal/journal"
)

// A service is what a run knows of the server that has it.
type service struct {
	// event is set for a new run.
	event *journal.TriggerEvent
	// closing is closed when the server is shutting down.
	closing <-chan struct{}
	// decided, unless nil, is called when a decision is durable and before the run goes on.
	// It may hold the run back, until that has been asked to stop.
	decided func(verdict string, askedToStop func() bool)
}

// errSuspended ends a turn and not its run, which the next server resumes.
var errSuspended = new(interp.Pause)

func (s *session) draining() bool {
	if s.options.service == nil {
		return false
	}
	select {
	case <-s.options.service.closing:
		return true
	default:
		return false
	}
}

// suspension keeps a server that is shutting down from starting another call.
func (s *session) suspension() error {
	if s.draining() {
		return errSuspended
	}
	return nil
}
