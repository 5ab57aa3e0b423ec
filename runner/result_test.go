package runner

import (
	"errors"
	"testing"

	"touba/internal/errcode"
)

// No known input reaches this, since each failure has a code of its own. One that lacks it must still fail the run.
func TestAnErrorWithNoCodeFailsTheRun(t *testing.T) {
	r := (&Result{Status: Success, Value: []byte("1")}).fail(errors.New("unforeseen"))
	if r.Status != Failure || r.Reason != string(errcode.InternalError) || r.Value != nil || r.Problems[0].Message != "unforeseen" {
		t.Errorf("got %+v", r)
	}
}
