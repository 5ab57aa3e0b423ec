package inbox

import (
	"errors"
	"testing"
	"time"
)

func TestAFullQueueAcceptsAgainOnceARunHasStarted(t *testing.T) {
	in, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	accept := func(trigger, id string, want error) {
		t.Helper()
		e := &Event{Trigger: trigger, ID: id, Run: trigger + id, Arguments: []byte("{}")}
		if err := in.Accept(e, time.Unix(0, 0), 10, 1); !errors.Is(err, want) {
			t.Errorf("the event %s of %s gives %v, want %v", id, trigger, err, want)
		}
	}
	accept("a", "1", nil)
	accept("a", "2", ErrFull)
	accept("a", "1", ErrDuplicate)
	accept("b", "2", nil)
	if err := in.Started(Event{Trigger: "a", ID: "1"}); err != nil {
		t.Fatal(err)
	}
	accept("a", "2", nil)
}
