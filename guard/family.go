package guard

import (
	"container/list"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/air"
	"touba/flow/trajectory"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace"
)

const stateVersion = 1

// A family is a root trajectory with its children, stored as one run of the
// trace store. The run's events say what was decided. Its journal holds the
// present state, which each commit overwrites, so that no decision reads the past.
type family struct {
	root, runID string

	// These belong to Guard.mu.
	holders   int
	place     *list.Element
	idleSince time.Time

	mu sync.Mutex
	// recorder is nil until the family is read from the store, and after a failed write.
	recorder *trace.Recorder
	// saved is the state as the store has it, and empty for a family that it lacks.
	saved []byte
	// engine and ties are saved, decoded under policy. Engine is nil until they are.
	engine *trajectory.Family
	ties   ties
	policy *trajectory.Policy
	// announced is the policy that the trace has last named, as far as this guard knows.
	announced *rules
}

type storedState struct {
	Version int            `json:"version"`
	Root    string         `json:"root,omitempty"`
	Ties    ties           `json:"spawns,omitempty"`
	Engine  jsontext.Value `json:"engine,omitzero"`
	// Sealed takes the place of the fields above if they hold a known secret. It is such a state, encrypted.
	Sealed []byte `json:"sealed,omitempty"`
	// Reset takes their place after [Reset], until the next step.
	Reset bool `json:"reset,omitzero"`
}

func runID(root string) string {
	sum := sha256.Sum256([]byte(root))
	return "run-" + hex.EncodeToString(sum[:8])
}

// load reads the family, unless it is in memory. Its name is how lists of runs show it.
func (f *family) load(store *trace.Store, name string) (err error) {
	if f.recorder != nil {
		return nil
	}
	f.engine, f.announced = nil, nil
	f.recorder, f.saved, err = store.Rejoin(trace.Run{ID: f.runID, Entry: air.Ref("guard:" + name)})
	if errors.Is(err, trace.ErrChanged) {
		return f.damaged(trace.ErrChanged)
	}
	return err
}

func codeOf(err error) diag.Code { return diag.From(err, errcode.GuardFailed).Code }

func (f *family) damaged(cause error) error {
	return diag.Errorf(errcode.GuardStateDamaged, "the stored state of %s cannot be used: %v", f.runID, cause).
		Hintf("restore the state folder from a backup, or start a new session")
}

// decode makes the engine of the saved state, under a policy.
func (f *family) decode(r *rules) (err error) {
	policy := r.Config.Policy
	if f.engine != nil && f.policy == policy {
		return nil
	}
	f.engine, f.ties, f.policy = nil, nil, policy
	s, err := f.parse(f.saved)
	if err == nil && s.Sealed != nil {
		var plain []byte
		if plain, err = r.unseal(s.Sealed); err == nil {
			s, err = f.parse(plain)
		}
	}
	switch {
	case err != nil:
		return err
	case s.Reset:
		f.engine = policy.NewFamily(rand.Text(), "")
		return nil
	case s.Root != f.root:
		return f.damaged(errors.New("it belongs to another session"))
	}
	f.ties = s.Ties
	f.engine, err = policy.Restore(s.Engine)
	return err
}

// parse reads a stored state. A family that the store lacks starts like one that was reset.
func (f *family) parse(state []byte) (s storedState, err error) {
	if state == nil {
		return storedState{Reset: true}, nil
	}
	if err := json.Unmarshal(state, &s); err != nil {
		return s, f.damaged(err)
	}
	if s.Version != stateVersion {
		return s, f.damaged(fmt.Errorf("it has version %d, and this build reads %d", s.Version, stateVersion))
	}
	return s, nil
}

// commit writes events and their entries together with the present state.
func (f *family) commit(log []logged, r *rules) error {
	snapshot, err := f.engine.Snapshot()
	if err != nil {
		return err
	}
	state, err := json.Marshal(storedState{Version: stateVersion, Root: f.root, Ties: f.ties, Engine: snapshot}, json.Deterministic(true))
	if err == nil {
		state, err = r.sealSecrets(state)
	}
	if err != nil {
		return err
	}
	return f.write(log, state)
}

// write is one transaction.
func (f *family) write(log []logged, state []byte) error {
	r := f.recorder
	for i := range log {
		l := &log[i]
		l.index = r.Next()
		if l.entry != nil {
			r.Put(fmt.Sprintf("%s/%012d", l.shelf, l.index), l.entry)
		}
		if i < len(log)-1 {
			r.Record(l.Draft)
		} else {
			l.Draft = r.Checkpoint(l.Draft, state)
		}
	}
	if err := r.Sync(); err != nil {
		f.recorder = nil
		if overtaken, _ := r.HasConflict(); overtaken {
			return errOvertaken
		}
		return err
	}
	f.saved = state
	return nil
}
