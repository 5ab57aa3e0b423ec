package flow

// A History holds the effects that have happened or are in progress. The zero value is empty, and a
// nil History can be read as an empty one.
//
// It is not safe for concurrent use. Hold one lock across a check and the reservation that follows it,
// or two calls could both pass a rule that allows only one.
type History struct {
	// Recorded is true for each effect of a call that has succeeded.
	Recorded map[string]bool
	// Reserved counts, for each effect, the calls that are running or ended indeterminate.
	Reserved map[string]int
}

// An Outcome is how a call ended.
type Outcome string

// The outcomes. A call is indeterminate if nobody knows whether it took effect.
const (
	Succeeded     Outcome = "success"
	Failed        Outcome = "failure"
	Indeterminate Outcome = "indeterminate"
)

// isRecorded reports whether a call with this effect has succeeded.
func (h *History) isRecorded(effect string) bool { return h != nil && h.Recorded[effect] }

// isReserved reports whether a call with this effect is running or ended indeterminate.
func (h *History) isReserved(effect string) bool { return h != nil && h.Reserved[effect] > 0 }

// Reserve records that a call with these effects is about to run. The caller must call Settle once
// when it ends.
func (h *History) Reserve(effects []string) {
	for _, effect := range effects {
		if h.Reserved == nil {
			h.Reserved = map[string]int{}
		}
		h.Reserved[effect]++
	}
}

// Settle ends a reservation. Success records the effects, and failure drops them. After any other
// outcome they stay reserved permanently: they may have happened, so a rule that excludes them must
// still refuse.
func (h *History) Settle(effects []string, outcome Outcome) {
	if outcome != Succeeded && outcome != Failed {
		return
	}
	for _, effect := range effects {
		if h.isReserved(effect) {
			h.Reserved[effect]--
			if h.Recorded == nil {
				h.Recorded = map[string]bool{}
			}
			h.Recorded[effect] = h.Recorded[effect] || outcome == Succeeded
		}
	}
}
