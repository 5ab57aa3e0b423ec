// Package inbox is the durable queue of the events that triggers have accepted.
//
// An event is given its run's ID when it is accepted, in the same commit that
// counts it against the daily quota. The trace store accepts each run ID only
// once. So each event has exactly one run, no matter when the server crashes.
// The event's row stays after the run has started, which is how a duplicate is recognised.
package inbox

import (
	"database/sql"
	"errors"
	"path/filepath"
	"time"

	"touba/internal/database"
)

const tables = `
CREATE TABLE events (
	number    INTEGER PRIMARY KEY,
	trigger   TEXT NOT NULL,
	id        TEXT NOT NULL,
	digest    TEXT NOT NULL,
	day       TEXT NOT NULL,
	run       TEXT NOT NULL,
	arguments BLOB,
	UNIQUE (trigger, id)
);
CREATE INDEX events_by_day ON events (trigger, day);
CREATE INDEX events_queued ON events (number) WHERE arguments IS NOT NULL;
`

var schema = database.Schema{
	Migrations: []string{tables},
	Tables:     []string{"events"},
	Identity:   "SELECT run FROM events ORDER BY number LIMIT 1",
	Progress:   "SELECT count(*) FROM events WHERE number = ?",
}

// An Inbox is safe for concurrent use. Its methods fail once its file has been emptied
// or replaced, because an inbox that has forgotten its events would run them again.
type Inbox struct{ db *database.Checked }

// An Event is one firing of a trigger.
type Event struct {
	Trigger, ID string
	// Digest is that of the body. It distinguishes a duplicate from a different event with the same ID.
	Digest string
	// Run is the ID of the event's run.
	Run string
	// Arguments is the JSON of the run's inputs. It is deleted once the run has started.
	Arguments []byte
}

// The errors with which [Inbox.Accept] refuses an event.
var (
	ErrDuplicate = errors.New("the event was accepted before")
	ErrConflict  = errors.New("another event had this identifier")
	ErrQuota     = errors.New("the day's quota is used up")
	ErrFull      = errors.New("too many events are waiting")
)

// Open opens the inbox in a project's state folder.
func Open(dir string) (*Inbox, error) {
	db, err := database.OpenChecked(filepath.Join(dir, "triggers.sqlite"), schema)
	return &Inbox{db}, err
}

// Close closes the inbox.
func (in *Inbox) Close() error { return in.db.Close() }

// Accept queues an event durably. It refuses if the event's trigger has already
// had perDay events on this UTC day, or has maxQueued events waiting. When it
// returns [ErrDuplicate], it sets e.Run to the run of the original event.
func (in *Inbox) Accept(e *Event, now time.Time, perDay, maxQueued int64) error {
	day := now.UTC().Format(time.DateOnly)
	var number int64
	err := in.db.Transact(func(tx *sql.Tx) error {
		var digest, run string
		switch err := tx.QueryRow("SELECT digest, run FROM events WHERE trigger = ? AND id = ?", e.Trigger, e.ID).Scan(&digest, &run); {
		case err == nil && digest == e.Digest:
			e.Run = run
			return ErrDuplicate
		case err == nil:
			return ErrConflict
		case !errors.Is(err, sql.ErrNoRows):
			return err
		}
		var today, queued int64
		err := tx.QueryRow(`SELECT (SELECT count(*) FROM events WHERE trigger = ?1 AND day = ?2),
			(SELECT count(*) FROM events INDEXED BY events_queued WHERE arguments IS NOT NULL AND trigger = ?1)`, e.Trigger, day).Scan(&today, &queued)
		switch {
		case err != nil:
			return err
		case today >= perDay:
			return ErrQuota
		case queued >= maxQueued:
			return ErrFull
		}
		return tx.QueryRow("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING number", e.Trigger, e.ID, e.Digest, day, e.Run, e.Arguments).Scan(&number)
	})
	if err == nil {
		in.db.Committed(database.Position{Row: number, Progress: 1}, false)
	}
	return err
}

// Queued returns the oldest events of a trigger whose runs have not started.
func (in *Inbox) Queued(trigger string, limit int) (events []Event, err error) {
	if err := in.db.Check(); err != nil {
		return nil, err
	}
	rows, err := in.db.Query("SELECT id, run, arguments FROM events INDEXED BY events_queued WHERE arguments IS NOT NULL AND trigger = ? ORDER BY number LIMIT ?", trigger, limit)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		e := Event{Trigger: trigger}
		if err := rows.Scan(&e.ID, &e.Run, &e.Arguments); err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, rows.Err()
}

// Waiting returns how many events of all triggers are queued.
func (in *Inbox) Waiting() (n int, err error) {
	if err := in.db.Check(); err != nil {
		return 0, err
	}
	err = in.db.QueryRow("SELECT count(*) FROM events WHERE arguments IS NOT NULL").Scan(&n)
	return n, err
}

// Started takes an event out of the queue, once its run is in the trace store.
func (in *Inbox) Started(e Event) error {
	_, err := in.db.Exec("UPDATE events SET arguments = NULL WHERE trigger = ? AND id = ?", e.Trigger, e.ID)
	return err
}
