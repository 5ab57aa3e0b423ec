package flow

// A History holds the effects that have happened or are under way. The zero
// value is empty, and so is nil for reading. It is not safe for concurrent
// use: a check and the reservation that follows it belong under one lock.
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

// isReserved reports whether a call with this effect is under way, or ended indeterminate.
func (h *History) isReserved(effect string) bool { return h != nil && h.Reserved[effect] > 0 }

// Reserve notes that a call with these effects is released. One Settle follows.
func (h *History) Reserve(effects []string) {
	for _, effect := range effects {
		if h.Reserved == nil {
			h.Reserved = map[string]int{}
		}
		h.Reserved[effect]++
	}
}

// Settle ends a reservation. Success records the effects and failure drops
// them. After any other outcome they stay reserved for good.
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
