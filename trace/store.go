package trace

import (
	"errors"
	"path/filepath"

	"touba/internal/database"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace/internal/telemetry"
)

const storeName = "traces.sqlite"

// tables creates version 1 of the store.
const tables = `
CREATE TABLE runs (
	number     INTEGER PRIMARY KEY,
	id         TEXT NOT NULL UNIQUE,
	entry      TEXT NOT NULL,
	state      TEXT NOT NULL,
	reason     TEXT NOT NULL,
	air_digest TEXT NOT NULL,
	started_at TEXT NOT NULL,
	updated_at TEXT NOT NULL,
	events     INTEGER NOT NULL,
	head       TEXT NOT NULL
);
CREATE INDEX runs_by_state ON runs (state);
CREATE TABLE events (
	run      INTEGER NOT NULL REFERENCES runs,
	sequence INTEGER NOT NULL,
	event    TEXT NOT NULL,
	hash     TEXT NOT NULL,
	PRIMARY KEY (run, sequence)
) WITHOUT ROWID;
CREATE TABLE journal (
	run   INTEGER NOT NULL REFERENCES runs,
	key   TEXT NOT NULL,
	entry BLOB NOT NULL,
	UNIQUE (run, key)
);
CREATE TABLE files (
	digest TEXT PRIMARY KEY,
	data   BLOB NOT NULL
);
`

var schema = database.Schema{
	Migrations: []string{tables},
	Tables:     []string{"runs", "events", "journal", "files"},
	// A guard's run is named after its session, so two stores may start with the same id. The start time tells
	// them apart.
	Identity: "SELECT id || ' ' || started_at FROM runs ORDER BY number LIMIT 1",
	// The larger of the two counts is used, so that a mismatch between them is left to [Chain.Verify], which
	// explains it better.
	Progress: "SELECT max(events, (SELECT coalesce(max(sequence) + 1, 0) FROM events WHERE run = number)) FROM runs WHERE number = ?",
}

// storeContents tells a user what is lost with the store.
const storeContents = "the traces, the runs that could be resumed, and the labels of guarded sessions, which would then count as clean"

// A Store holds the traces of one project. It is safe for concurrent use.
type Store struct {
	db  *database.Checked
	dir string
	// telemetry is nil unless the environment names a collector.
	telemetry *telemetry.Handle
}

// Exists reports whether a project's state folder has a store, or any sign of a former one.
func Exists(dir string) bool { return database.Exists(filepath.Join(dir, storeName)) }

// Open opens the store in a project's state folder, and creates both if there has never been one. It
// refuses a store that has been emptied or replaced, and so does every later use, because a guard would
// otherwise treat every session as new.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir}
	var err error
	s.db, err = database.OpenChecked(filepath.Join(dir, storeName), schema)
	if _, newer := errors.AsType[*database.NewerError](err); newer {
		return nil, diag.Errorf(errcode.TraceStoreVersionUnsupported, "%v", err).In(s.name()).Hintf("%s", hint(err))
	}
	if err != nil {
		return nil, s.unavailable(err)
	}
	s.telemetry = telemetry.Open()
	return s, nil
}

// MakeStateDir makes a state folder that only this account can enter, and that git ignores.
func MakeStateDir(dir string) error { return database.MakeDir(dir) }

// Close closes the store. Closing the last store of a process waits briefly for telemetry to be sent.
func (s *Store) Close() error {
	defer s.telemetry.Close()
	return s.db.Close()
}

// Check returns an error if the store has been emptied or replaced since it was opened.
func (s *Store) Check() error {
	if err := s.db.Check(); err != nil {
		return s.unavailable(err)
	}
	return nil
}

func (s *Store) name() string { return filepath.Join(filepath.Base(s.dir), storeName) }

func (s *Store) unavailable(err error) error {
	if _, explained := errors.AsType[*diag.Diagnostic](err); explained {
		return err
	}
	return diag.Errorf(errcode.TraceStoreUnavailable, "cannot use the trace store: %v", err).In(s.name()).Hintf("%s", hint(err))
}

// IsStoreFailure reports whether an error says that a store could not be read or written.
func IsStoreFailure(err error) bool {
	problem, ok := errors.AsType[*diag.Diagnostic](err)
	return ok && (problem.Code == errcode.TraceStoreUnavailable || problem.Code == errcode.TraceWriteFailed)
}

func hint(err error) string { return database.Hint(err, storeName, storeContents) }
