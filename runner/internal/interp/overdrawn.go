package interp

import (
	"time"

	"touba/air"
	"touba/internal/diag"
	"touba/trace"
)

// Overdrawn returns the error of a budget that a run's earlier turns have passed, or nil.
// That happens when a resume lowers a limit. A replay is not charged again for the
// call that was waiting, so without this check that call would be made in spite of the limit.
func Overdrawn(limits air.Limits, journal trace.Journal, spent time.Duration) error {
	var ms meters
	ms.set(limits, journal)
	ms.time.count.Store(spent.Milliseconds())
	for _, m := range append(ms.counted(), &ms.time) {
		if count := m.count.Load(); count > m.limit {
			return diag.Errorf(m.code, "the run has been charged %d of its %s of %d, so it makes no more calls", count, m.budget, m.limit).
				Hintf("a limit given to `touba resume` counts all that the run has used, with the call that was waiting")
		}
	}
	return nil
}
