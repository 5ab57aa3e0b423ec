package gate

import (
	"touba/supplychain"
	"touba/trace"
)

// DescribeLock says, for a trace, what vouches for the code: a lock that has passed its check, or nil.
func DescribeLock(lock *supplychain.Lock, unlocked bool) trace.Payload {
	switch {
	case unlocked:
		return trace.Payload{"lock": "unlocked"}
	case lock == nil:
		return trace.Payload{"lock": "none"}
	}
	report := lock.Checked()
	payload := trace.Payload{"lock": "enforced", "lock_digest": lock.Digest(), "unpinned": report.Unpinned, "lock_review": report.Review, "lock_signature": "not checked"}
	if report.SignedBy != "" {
		payload["lock_signature"], payload["lock_signed_by"] = "checked", report.SignedBy
	}
	return payload
}
