package trace

import (
	"database/sql"
	"errors"
	"fmt"

	"touba/trace/event"
)

// stateKey is the journal's entry for the state of a run that is [Guarded].
const stateKey = "state"

// Checkpoint records an event and sets the state of a guarded run, which
// [Store.Rejoin] returns. The event has the state's digest, which puts the state
// under the chain. It is the last event before each Sync. It returns the event as recorded.
func (r *Recorder) Checkpoint(d Draft, state []byte) Draft {
	d.Data = d.In(event.Checkpoint{StateDigest: digest(state)})
	if r.checkpoint != digest(state) {
		r.checkpoint = digest(state)
		r.Put(stateKey, state)
	}
	r.Record(d)
	return d
}

// Rejoin goes on with a guarded run, or begins it if the store lacks it, and
// then the state is nil. It checks the head, the last event and the state, so
// it takes no longer for a long run. A change further back still shows in
// [Chain.Verify], since no hash is ever written again.
func (s *Store) Rejoin(run Run) (r *Recorder, state []byte, err error) {
	tx, err := s.beginRead()
	if err != nil {
		return nil, nil, s.unavailable(err)
	}
	defer func() { _ = tx.Rollback() }() // Nothing was written.
	numbers, runs, err := s.selectRuns(tx, "id = ?", 1, run.ID)
	if err != nil {
		return nil, nil, err
	}
	if runs == nil {
		r = s.Begin(run)
		r.SetState(Guarded, "")
		return r, nil, nil
	}
	run = runs[0]
	var last Link
	before := genesisHash(run.ID)
	err = tx.QueryRow(`SELECT event, hash, coalesce((SELECT hash FROM events WHERE run = ?1 AND sequence = ?2 - 1), ?3), entry
		FROM events JOIN journal USING (run) WHERE run = ?1 AND sequence = ?2 AND key = ?4`, numbers[0], run.EventCount-1, before, stateKey).
		Scan((*[]byte)(&last.Event), &last.Hash, &before, &state)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, nil, s.unavailable(err)
	}
	e, _ := last.Decode() // One that cannot be read has no digest.
	if run.State != Guarded || headHash(run, last.Hash) != run.Head || digest([]byte(before), last.Event) != last.Hash || event.Decode[event.Checkpoint](e.Payload).StateDigest != digest(state) {
		return nil, nil, fmt.Errorf("%s: %w", run.ID, ErrChanged)
	}
	return &Recorder{store: s, rowID: numbers[0], stored: run, lastHash: last.Hash, run: run, next: run.EventCount, checkpoint: digest(state)}, state, nil
}

// ErrChanged says that a guarded run's head, last event and state do not fit together.
var ErrChanged = errors.New("its state is not the one that its trace ends with")

// Next returns the index that the next event gets.
func (r *Recorder) Next() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.next
}

// HasConflict reports whether another process has written to the run since this recorder last did.
func (r *Recorder) HasConflict() (bool, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	if err := r.store.Check(); err != nil {
		return false, err
	}
	var head string
	if err := r.store.db.QueryRow("SELECT head FROM runs WHERE id = ?", r.run.ID).Scan(&head); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return false, r.store.unavailable(err)
	}
	return head != r.stored.Head, nil
}
