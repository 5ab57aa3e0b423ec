package guard_test

import (
	"testing"

	"touba/guard"
)

// A host tells the refusals apart by their codes.
func TestRefusalsCarryTheirCodes(t *testing.T) {
	r := start(t, load(t, policy), guard.Options{})
	s := r.session("a")
	contains(t, r.request("POST", "/hook", `{"protocol":1,"adapter":"generic","event":"unknown"}`).Code, "GuardEventInvalid")
	contains(t, r.request("GET", "/hook", "").Code, "GuardRequestRefused")
	contains(t, s.child("stranger").send("refuse", "tool_call", leak).Detail, "GuardChildUnknown")
	contains(t, s.send("block", "tool_result", leak, success("sent")).Reason, "GuardResultUnknown")
}
