package approval

import (
	"maps"
	"slices"
	"strings"

	"touba/trace"
)

// openRequests returns the requests of a run's latest pause that have no decision.
func openRequests(entries trace.Journal) (open []*storedRequest, err error) {
	ids, err := waiting.Get(entries, "")
	if ids == nil {
		return nil, err
	}
	for _, id := range *ids {
		r, err := requiredRequest(entries, id)
		if err != nil {
			return nil, err
		}
		if !decisions.Has(entries, id) {
			open = append(open, r)
		}
	}
	return open, nil
}

// Pending returns the requests that the paused runs of a store wait for, starting with the oldest run.
func Pending(store *trace.Store) ([]Request, error) {
	runs, err := store.Runs(-1, trace.Paused)
	if err != nil {
		return nil, err
	}
	var pending []Request
	for _, run := range slices.Backward(runs) {
		// The other tables hold the results of calls, which can be large.
		entries := trace.Journal{}
		for _, load := range []func(*trace.Store, string) (trace.Journal, error){waiting.Load, requests.Load, decisions.Load} {
			table, err := load(store, run.ID)
			if err != nil {
				return nil, err
			}
			maps.Copy(entries, table)
		}
		// One damaged journal must not hide the other runs. Resuming that run reports the damage.
		open, _ := openRequests(entries)
		for _, r := range open {
			pending = append(pending, r.Request)
		}
	}
	return pending, nil
}

// DecidedByToken reports whether the holder of a token made any decision in a run.
func DecidedByToken(store *trace.Store, runID string) bool {
	entries, _ := decisions.Load(store, runID)
	for id := range decisions.Names(entries) {
		if d, _ := decisions.Get(entries, id); d != nil && strings.HasPrefix(d.Signer, tokenKind+":") {
			return true
		}
	}
	return false
}
