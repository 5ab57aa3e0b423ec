package event

import (
	"fmt"
	"testing"

	"touba/air"
	"touba/internal/jsonenc"
)

func TestStoredForm(t *testing.T) {
	for want, data := range map[string]Data{
		`{}`:                         RunInterrupted.With(RunEnd{}),
		`{"open_calls":0}`:           TurnEnded.With(Turn{OpenCalls: new(0)}),
		`{"lock":"none"}`:            GatewayStarted.With(Lock{State: "none"}),
		`{"effects":[],"rulings":0}`: FlowAuthorized.With(Flow{}),
		`{"lock":"enforced","lock_digest":"d","lock_review":"","lock_signature":"","unpinned":[]}`: GatewayStarted.With(Lock{State: "enforced", LockCheck: &LockCheck{Digest: "d"}}),
		`{"causes":[{"ref":"r","source_ref":"s"}],"gaps":[],"runtime_error_code":"C"}`:             FailureDetected.With(Failure{Code: "C", Details: Details{Violation: &Violation{Causes: []Cause{{Ref: "r", Source: "s"}}}}}),
		`{"attempt_index":0,"call_path":"","effect_id":"e","tool_ref":"t"}`:                        UnknownOutcomeLeft.With(None{}).In(Process{Tool: "t", Effect: &Effect{ID: "e"}}).In(Call{}),
		`{"target_ref":"t"}`: CallStarted.With(Target{Ref: "t"}).In(Call{Path: "/1"}).Without(Call{}),
	} {
		if got := jsonenc.Text(data.Payload()); got != want {
			t.Errorf("%s: got %s, want %s", data.Kind(), got, want)
		}
	}
}

func TestScopesAndMaskingLeaveTheOriginalAlone(t *testing.T) {
	data := AgentCapabilityBlocked.With(Selection{Target: "t", Reason: "r", Code: "C"})
	masked := data.In(Request{ID: "i", Path: "/1", Authorities: []air.Ref{"a"}}).Masked(func(value any) any { return fmt.Sprint("<", value, ">") })
	want := `{"authority_refs":["a"],"call_path":"/1","code":"C","reason":"<r>","request_id":"<i>","subject_digest":"<>","target_ref":"t"}`
	if got := jsonenc.Text(masked.Payload()); got != want {
		t.Errorf("masked: %s", got)
	}
	if got := jsonenc.Text(data.Payload()); got != `{"code":"C","reason":"r","target_ref":"t"}` {
		t.Errorf("original: %s", got)
	}
}

func TestDecode(t *testing.T) {
	if got := Decode[RunEnd](map[string]any{"reason": "r", "active_ms": 3.0, "from_a_later_version": true}); got.Reason != "r" || got.Usage == nil || got.ActiveMS != 3 {
		t.Errorf("got %+v", got)
	}
	if got := Decode[RunEnd](map[string]any{"journal_digest": "d", "reason": 1}); got != (RunEnd{}) {
		t.Errorf("a forged payload gave %+v", got)
	}
}
