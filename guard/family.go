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

// A family is a root trajectory with its children, stored as one run of the trace store. The run's events record
// each decision. Its journal holds the present state, which each commit overwrites, so a decision costs the same
// however long the session is.
type family struct {
	root, runID string

	// These fields are guarded by Guard.mu.
	holders   int
	idleEntry *list.Element
	idleSince time.Time

	mu sync.Mutex
	// recorder is nil until the family is read from the store, and after a failed write.
	recorder *trace.Recorder
	// saved is the state as it is in the store. It is nil for a new family.
	saved []byte
	// engine and spawns are decoded from saved, under policy. The engine is nil until then.
	engine *trajectory.Family
	spawns spawnLinks
	policy *trajectory.Policy
	// tracedRules is the policy that this guard last named in the trace.
	tracedRules *rules
}

type storedState struct {
	Version int            `json:"version"`
	Root    string         `json:"root,omitempty"`
	Spawns  spawnLinks     `json:"spawns,omitempty"`
	Engine  jsontext.Value `json:"engine,omitzero"`
	// Sealed replaces the fields above if they contain a known secret. It is an encrypted storedState.
	Sealed []byte `json:"sealed,omitempty"`
	// Reset replaces them after [Reset], until the next step.
	Reset bool `json:"reset,omitzero"`
}

// runID derives a run's id from the root's, so that every process finds the same run.
func runID(root string) string {
	sum := sha256.Sum256([]byte(root))
	return "run-" + hex.EncodeToString(sum[:8])
}

// load reads the family from the store, unless it is in memory. The name is shown in lists of runs.
func (f *family) load(store *trace.Store, name string) (err error) {
	if f.recorder != nil {
		return nil
	}
	f.engine, f.tracedRules = nil, nil
	f.recorder, f.saved, err = store.Rejoin(trace.Run{ID: f.runID, Entry: air.Ref("guard:" + name)})
	if errors.Is(err, trace.ErrChanged) {
		return f.damaged(trace.ErrChanged)
	}
	return err
}

func codeOf(err error) diag.Code { return diag.From(err, errcode.GuardFailed).Code }

// damaged refuses a state that cannot be read. Starting afresh would give the session a clean label.
func (f *family) damaged(cause error) error {
	return diag.Errorf(errcode.GuardStateDamaged, "the stored state of %s cannot be used: %v", f.runID, cause).
		Hintf("restore the state folder from a backup, or start a new session")
}

// decode restores the engine from the saved state, under a policy.
func (f *family) decode(r *rules) (err error) {
	policy := r.Config.Policy
	if f.engine != nil && f.policy == policy {
		return nil
	}
	f.engine, f.spawns, f.policy = nil, nil, policy
	s, err := f.parse(f.saved)
	if err == nil && s.Sealed != nil {
		var plain []byte
		plain, err = r.unseal(s.Sealed)
		if err == nil {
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
	f.spawns = s.Spawns
	f.engine, err = policy.Restore(s.Engine)
	return err
}

// parse reads a stored state. A new family starts like one that was reset.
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

// commit stores the events and their journal entries together with the present state.
func (f *family) commit(log []pendingEvent, r *rules) error {
	snapshot, err := f.engine.Snapshot()
	if err != nil {
		return err
	}
	state, err := json.Marshal(storedState{Version: stateVersion, Root: f.root, Spawns: f.spawns, Engine: snapshot}, json.Deterministic(true))
	if err == nil {
		state, err = r.sealSecrets(state)
	}
	if err != nil {
		return err
	}
	return f.write(log, state)
}

// write stores events and a state in one transaction.
func (f *family) write(log []pendingEvent, state []byte) error {
	r := f.recorder
	for i := range log {
		l := &log[i]
		l.index = r.Next()
		if l.entry != nil {
			r.Put(fmt.Sprintf("%s/%012d", l.journalPrefix, l.index), l.entry)
		}
		if i < len(log)-1 {
			r.Record(l.Draft)
		} else {
			l.Draft = r.Checkpoint(l.Draft, state)
		}
	}
	if err := r.Sync(); err != nil {
		f.recorder = nil
		if conflict, _ := r.HasConflict(); conflict {
			return errConflict
		}
		return err
	}
	f.saved = state
	return nil
}
