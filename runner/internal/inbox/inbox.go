// Package inbox keeps the events that triggers have accepted.
//
// An event gets its run's identifier when it is accepted, in the same commit
// that counts it against the day's quota. So whatever dies, and whenever, there
// is one run for it: the one under that identifier.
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

// An Inbox is safe for concurrent use. Each use fails once its file has been emptied or replaced.
type Inbox struct{ db *database.Checked }

// An Event is one firing of a trigger.
type Event struct {
	Trigger, ID string
	// Digest tells a repeat of an event from another one with its identifier.
	Digest string
	Run    string
	// Arguments is the JSON of the run's inputs. It is dropped once the run has them.
	Arguments []byte
}

// The refusals of [Inbox.Accept].
var (
	ErrRepeat   = errors.New("the event was accepted before")
	ErrConflict = errors.New("another event had this identifier")
	ErrQuota    = errors.New("the day's quota is used up")
	ErrFull     = errors.New("too many events wait")
)

// Open opens the inbox in a project's state folder.
func Open(dir string) (*Inbox, error) {
	db, err := database.OpenChecked(filepath.Join(dir, "triggers.sqlite"), schema)
	return &Inbox{db}, err
}

// Close closes the inbox.
func (in *Inbox) Close() error { return in.db.Close() }

// Accept queues an event durably, unless its trigger has had perDay events on
// this UTC day or has mostQueued that wait. With [ErrRepeat], it sets Run to that of the first.
func (in *Inbox) Accept(e *Event, now time.Time, perDay, mostQueued int64) error {
	day := now.UTC().Format(time.DateOnly)
	var number int64
	err := in.db.Transact(func(tx *sql.Tx) error {
		var digest, run string
		switch err := tx.QueryRow("SELECT digest, run FROM events WHERE trigger = ? AND id = ?", e.Trigger, e.ID).Scan(&digest, &run); {
		case err == nil && digest == e.Digest:
			e.Run = run
			return ErrRepeat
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
		case queued >= mostQueued:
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
