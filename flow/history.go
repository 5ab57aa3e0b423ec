package flow

// A History holds the effects that have happened or are under way. The zero
// value is empty, and so is nil for reading. It is not safe for concurrent
// use: a check and the reservation that follows it belong under one lock.
type History struct {
	recorded map[string]bool
	reserved map[string]int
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
func (h *History) isRecorded(effect string) bool { return h != nil && h.recorded[effect] }

// isReserved reports whether a call with this effect is under way, or ended indeterminate.
func (h *History) isReserved(effect string) bool { return h != nil && h.reserved[effect] > 0 }

// Reserve notes that a call with these effects is released. One Settle follows.
func (h *History) Reserve(effects []string) {
	for _, effect := range effects {
		put(&h.reserved, effect, h.reserved[effect]+1)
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
			h.reserved[effect]--
			put(&h.recorded, effect, h.recorded[effect] || outcome == Succeeded)
		}
	}
}
