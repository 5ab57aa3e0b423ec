package trace

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// Runs returns the newest runs, newest first: at most limit of them, or all if
// it is negative. With states, it returns only runs in one of those.
func (s *Store) Runs(limit int, states ...State) ([]Run, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	condition, args := "TRUE", []any{}
	if len(states) > 0 {
		condition = "state IN (?" + strings.Repeat(", ?", len(states)-1) + ")"
		for _, state := range states {
			args = append(args, string(state))
		}
	}
	_, runs, err := s.selectRuns(s.db, condition, limit, args...)
	return runs, err
}

// Run returns the run with that id. A unique prefix is enough, with or without "run-", and "last" means
// the newest run.
func (s *Store) Run(id string) (Run, error) {
	_, run, err := s.find(id)
	return run, err
}

// UnknownRun returns the error for an identifier that no run has.
func UnknownRun(id string) error {
	return diag.Errorf(errcode.RunUnknown, "this project has no run %q", id).Hintf("`touba runs` lists them")
}

// A reader is the database or a transaction on it.
type reader interface {
	Query(query string, args ...any) (*sql.Rows, error)
}

func (s *Store) find(id string) (int64, Run, error) {
	if err := s.Check(); err != nil {
		return 0, Run{}, err
	}
	return s.findIn(s.db, id)
}

// beginRead starts a transaction that only reads.
func (s *Store) beginRead() (*sql.Tx, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	return s.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true})
}

func (s *Store) findIn(db reader, id string) (number int64, run Run, err error) {
	prefix := "run-" + strings.TrimPrefix(id, "run-")
	condition, limit, args := "id >= ? AND id < ?", 2, []any{prefix, prefix + "~"}
	if id == "last" {
		condition, limit, args = "TRUE", 1, nil
	}
	numbers, runs, err := s.selectRuns(db, condition, limit, args...)
	switch {
	case err != nil:
		return 0, Run{}, err
	case len(runs) == 0 || prefix == "run-":
		return 0, Run{}, UnknownRun(id)
	case len(runs) > 1:
		return 0, Run{}, diag.Errorf(errcode.RunUnknown, "several runs start with %q", id).Hintf("give more of the identifier; `touba runs` lists them")
	}
	return numbers[0], runs[0], nil
}

func (s *Store) selectRuns(db reader, condition string, limit int, args ...any) (numbers []int64, runs []Run, err error) {
	rows, err := db.Query("SELECT number, id, entry, state, reason, air_digest, started_at, updated_at, events, head FROM runs WHERE "+
		condition+" ORDER BY number DESC LIMIT ?", append(args, limit)...)
	if err != nil {
		return nil, nil, s.unavailable(err)
	}
	defer rows.Close()
	for rows.Next() {
		var number int64
		var run Run
		var started, updated string
		err := rows.Scan(&number, &run.ID, &run.Entry, &run.State, &run.Reason, &run.AIRDigest, &started, &updated, &run.EventCount, &run.Head)
		if err == nil {
			run.StartedAt, err = time.Parse(time.RFC3339Nano, started)
		}
		if err == nil {
			run.UpdatedAt, err = time.Parse(time.RFC3339Nano, updated)
		}
		if err != nil {
			return nil, nil, s.unavailable(err)
		}
		numbers, runs = append(numbers, number), append(runs, run)
	}
	if err := rows.Err(); err != nil {
		return nil, nil, s.unavailable(err)
	}
	return numbers, runs, nil
}

// Events returns a run's events, in order. It does not verify them.
func (s *Store) Events(id string) ([]Event, error) {
	chain, err := s.Chain(id)
	if err != nil {
		return nil, err
	}
	events := make([]Event, len(chain.Links))
	for i, link := range chain.Links {
		if events[i], err = link.Decode(); err != nil {
			return nil, s.unavailable(err)
		}
	}
	return events, nil
}

// Chain returns a run and its stored events. It reads them in one transaction, so they match each other.
func (s *Store) Chain(id string) (*Chain, error) {
	_, chain, err := s.chain(id)
	return chain, err
}

func (s *Store) chain(id string) (int64, *Chain, error) {
	tx, err := s.beginRead()
	if err != nil {
		return 0, nil, s.unavailable(err)
	}
	defer func() { _ = tx.Rollback() }() // Nothing was written.
	number, run, err := s.findIn(tx, id)
	if err != nil {
		return 0, nil, err
	}
	rows, err := tx.Query("SELECT event, hash FROM events WHERE run = ? ORDER BY sequence", number)
	if err != nil {
		return 0, nil, s.unavailable(err)
	}
	defer rows.Close()
	chain := &Chain{Run: run}
	for rows.Next() {
		var link Link
		if err := rows.Scan((*[]byte)(&link.Event), &link.Hash); err != nil {
			return 0, nil, s.unavailable(err)
		}
		chain.Links = append(chain.Links, link)
	}
	if err := rows.Err(); err != nil {
		return 0, nil, s.unavailable(err)
	}
	return number, chain, nil
}
