package journal

import (
	"testing"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
	"touba/trace"
)

func TestAStoredResultIsCheckedAgain(t *testing.T) {
	const corrupt = errcode.HumanApprovalCheckpointIntegrityMismatch
	tool := &air.Callable{Ref: "tool:m/Count", Gives: value.TypeInt}
	for entry, want := range map[string]diag.Code{
		`{"finished": true, "value": 7}`:                      "",
		`{"finished": true, "value": "7"}`:                    corrupt,
		`{"finished": true, "value": 7.00000000000000000001}`: corrupt,
		`{"finished": true}`:                                  corrupt,
		`{"finished": "yes", "value": 7}`:                     corrupt,
		`{"finished": true, "val`:                             corrupt,
	} {
		call, err := Calls.Get(trace.Journal{"call:1": []byte(entry)}, "1")
		if err == nil {
			_, err = call.Replay(tool, nil)
		}
		if (err == nil) != (want == "") || err != nil && diag.From(err, "").Code != want {
			t.Errorf("%s gives %v, want %q", entry, err, want)
		}
	}
}
