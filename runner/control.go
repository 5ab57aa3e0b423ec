package runner

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"touba/gate/admit"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/runner/internal/journal"
	"touba/trace"
	"touba/trace/event"
)

// patience is how long a run in another process gets to close its trace.
const patience = 10 * time.Second

// OpenTraces opens a project's store for reading, or returns nil if it has
// none. It first marks the runs whose process has died as interrupted.
func OpenTraces(l *manifest.Layout) (*trace.Store, error) {
	if !trace.Exists(l.State()) {
		return nil, nil
	}
	store, err := trace.Open(l.State())
	if err != nil {
		return nil, err
	}
	runs, err := store.Runs(-1, trace.Running, trace.CancelRequested)
	if err != nil {
		store.Close()
		return nil, err
	}
	for _, run := range runs {
		// A living run is left alone, and a store that cannot be written is still worth reading.
		_ = settle(l, store, run.ID, nil)
	}
	return store, nil
}

// settle closes the trace of a run that no process has. A request, unless nil, cancels a run that has not ended.
func settle(l *manifest.Layout, store *trace.Store, id string, request *stopRequest) error {
	c, err := claimRun(l, id)
	if err != nil {
		return err
	}
	defer c.release()
	run, err := store.Run(id)
	if err != nil {
		return err
	}
	// A request that the run's process never took up still stands.
	request = cmp.Or(request, c.request())
	if run.State == trace.CancelRequested {
		request = &stopRequest{run.Reason, "host", "its process died while it was being cancelled"}
	}
	died := run.State == trace.Running && request == nil
	if !died && (request == nil || !slices.Contains(journal.OpenStates, run.State)) {
		return nil
	}
	r, err := store.Continue(id)
	if err != nil {
		return err
	}
	if died {
		r.Record(trace.Draft{Data: event.RunInterrupted.With(event.RunEnd{}), Message: "the run's process died before it could close the trace"})
		r.SetState(trace.Interrupted, "")
	} else {
		unknown, _ := journal.LoadUnknownOutcomes(store, id) // The recorder meets the same failure.
		journal.ReportUnknownOutcomes(r, unknown)
		recordRequest(r, request)
		r.Record(cancelledEvent(request))
		r.Record(completedEvent(Cancelled, request.reason))
		r.SetState(trace.Cancelled, request.reason)
	}
	return r.Sync()
}

// end asks a run to stop, and returns its head once it has.
func end(l *manifest.Layout, store *trace.Store, id string, request *stopRequest, deadline time.Time) (trace.Run, error) {
	for {
		err := settle(l, store, id, request)
		switch {
		case err == nil:
			return store.Run(id)
		case !errors.Is(err, errClaimed):
			if _, explained := errors.AsType[*diag.Diagnostic](err); !explained {
				err = admit.StateUnavailable(err)
			}
			return trace.Run{}, err
		case time.Now().After(deadline):
			return trace.Run{}, diag.Errorf(errcode.RunNotResponding, "%s was asked to stop, and has not answered within %v", id, patience).
				Hintf("its process may be suspended; the request stands, and killing that process ends its handlers too")
		}
		if err := askToStop(l, id, request); err != nil {
			return trace.Run{}, err
		}
		time.Sleep(pollInterval / 3)
	}
}

// Cancel ends a running, paused or interrupted run, from any process, and returns when its
// handlers are gone and its trace is closed. The start of the identifier is enough.
func Cancel(l *manifest.Layout, id string) (trace.Run, error) {
	store, err := OpenTraces(l)
	if err != nil {
		return trace.Run{}, err
	}
	if store == nil {
		return trace.Run{}, trace.UnknownRun(id)
	}
	defer store.Close()
	run, err := store.Run(id)
	if err != nil {
		return run, err
	}
	was := run.State
	if run, err = end(l, store, run.ID, cancelCommand, time.Now().Add(patience)); err == nil && (run.State != trace.Cancelled || was == trace.Cancelled) {
		err = notGoing(errcode.RunAlreadyEnded, run)
	}
	return run, err
}

func notGoing(code diag.Code, run trace.Run) error {
	if run.State == trace.Guarded {
		return diag.Errorf(code, "%s is a guarded trajectory, which has no program to cancel or resume", run.ID).Hintf("stop the agent, or its guard")
	}
	return diag.Errorf(code, "%s has already ended: it is %s", run.ID, run.State).Hintf("`touba trace %s` shows how", run.ID)
}

// SetKillSwitch turns the project's kill switch on or off. Turning it on ends
// every run that has not ended, and returns those runs once they have ended.
func SetKillSwitch(l *manifest.Layout, on bool) ([]trace.Run, error) {
	if !on {
		if err := os.Remove(admit.KillSwitchFile(l)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, admit.StateUnavailable(err)
		}
		return nil, nil
	}
	// A run claims its file before it looks at the switch, so it sees the switch or gets the request below.
	if err := flipOn(l); err != nil {
		return nil, admit.StateUnavailable(err)
	}
	claims, _ := os.ReadDir(claimsDir(l))
	var errs []error
	for _, c := range claims {
		errs = append(errs, askToStop(l, c.Name(), projectSwitch))
	}

	store, err := OpenTraces(l)
	if store == nil {
		return nil, errors.Join(append(errs, err)...)
	}
	defer store.Close()
	runs, err := store.Runs(-1, journal.OpenStates...)
	ids := map[string]bool{}
	for _, run := range runs {
		ids[run.ID] = true
	}
	for _, c := range claims {
		if _, err := store.Run(c.Name()); err == nil {
			ids[c.Name()] = true
		}
	}
	var ended []trace.Run
	deadline := time.Now().Add(patience)
	for id := range ids {
		run, err := end(l, store, id, projectSwitch, deadline)
		if errs = append(errs, err); run.Reason == reasonKillSwitch {
			ended = append(ended, run)
		}
	}
	return ended, errors.Join(append(errs, err)...)
}

// flipOn makes the switch's file, durably, so that a restart of the machine does not turn it off.
func flipOn(l *manifest.Layout) error {
	if err := trace.MakeStateDir(l.State()); err != nil {
		return err
	}
	if err := os.WriteFile(admit.KillSwitchFile(l), nil, 0o600); err != nil {
		return err
	}
	dir, err := os.OpenFile(l.State(), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
