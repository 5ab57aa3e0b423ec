package trajectory

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	"touba/flow"
)

// maxWaiting bounds the held results that one trajectory remembers, and the
// decisions for which it remembers a block. Their offers are then stale.
const maxWaiting = 64

// A Family is a root trajectory with its descendants. They share one history
// of effects. No operation reads past events, so none grows slower with age.
//
// A family is not safe for concurrent use. Hold one lock for each operation,
// and release it while questions are out.
type Family struct {
	policy *Policy
	state  familyState
}

type familyState struct {
	Seed      string `json:"seed"`
	Principal string `json:"principal,omitempty"`
	// IDCount counts the ids given out, and Epoch the changes to History.
	IDCount uint64       `json:"minted"`
	Epoch   uint64       `json:"epoch"`
	History flow.History `json:"-"`
	// Trajectories holds the root under "".
	Trajectories map[string]*trajectoryState `json:"trajectories"`
	// Spawns holds the released spawns that may still start a child, by call id.
	Spawns map[string]*spawnTerms `json:"spawns,omitempty"`
}

// A Trajectory is one agent's run. It has one label: all that the agent has seen.
type Trajectory struct {
	family *Family
	id     string
	state  *trajectoryState
	// client is the [Call.Client] whose offers this handle may take.
	client string
}

type trajectoryState struct {
	Label flow.Label `json:"label"`
	// Reads holds what made the label stricter, and so is no longer than its descent.
	Reads []Read `json:"reads,omitempty"`

	Running map[string]*Release `json:"running,omitempty"`
	Blocks  []*blockedCall      `json:"blocks,omitempty"`
	Held    []*heldResult       `json:"held,omitempty"`
	// Records is by [Call.Digest].
	Records map[string]*callRecord `json:"memos,omitempty"`

	// Origin is nil for the root. Answer is the last that crossed to the parent.
	Origin *spawnTerms `json:"origin,omitzero"`
	Answer *string     `json:"answer,omitzero"`
}

// A Read is something that made a trajectory's label stricter.
type Read struct {
	Source string     `json:"source"`
	CallID string     `json:"call_id,omitempty"`
	Label  flow.Label `json:"label"`
}

// A callRecord is what is settled about one exact call. Its release clears all but the denials.
type callRecord struct {
	Annotation []byte   `json:"annotation,omitempty"`
	Denied     []string `json:"denied,omitempty"`
	// Sanitized names the sanitizer that wrote the arguments.
	Sanitized string      `json:"sanitized,omitempty"`
	Granted   *Plan       `json:"granted,omitzero"`
	Spawn     *spawnTerms `json:"spawn,omitzero"`
	// OfClient says that the call has a [Call.Client].
	OfClient bool `json:"of_client,omitzero"`
}

// NewFamily starts a root trajectory. The ids of offers come from the seed, so
// a random one keeps an agent from guessing them. A principal, unless empty, is `self`.
func (p *Policy) NewFamily(seed, principal string) *Family {
	root := new(trajectoryState)
	root.narrow(Read{Source: "the starting label", Label: p.Start})
	return &Family{p, familyState{Seed: seed, Principal: principal, Trajectories: map[string]*trajectoryState{"": root}}}
}

// Root returns the trajectory that the family started with.
func (f *Family) Root() *Trajectory { return f.Trajectory("") }

// Trajectory returns a child by the id that it was started with, or nil.
func (f *Family) Trajectory(id string) *Trajectory {
	if state := f.state.Trajectories[id]; state != nil {
		return &Trajectory{family: f, id: id, state: state}
	}
	return nil
}

// As returns the same trajectory, for taking the offers that were made for the calls of one [Call.Client].
func (t *Trajectory) As(client string) *Trajectory {
	scoped := *t
	scoped.client = client
	return &scoped
}

func (f *Family) newOperation(answers Answers) *operation {
	return &operation{policy: f.policy, principal: f.state.Principal, answers: answers}
}

// newID returns an id that this family has not given before.
func (f *Family) newID() string {
	f.state.IDCount++
	sum := sha256.Sum256(strconv.AppendUint([]byte(f.state.Seed+"\x00"), f.state.IDCount, 10))
	return hex.EncodeToString(sum[:8])
}

// Label returns the label of all that the agent has seen, or will see from calls that are running.
func (t *Trajectory) Label() flow.Label { return t.state.Label }

// Narrow combines a label into the trajectory's, for data that reached the
// agent by some other way than a call.
func (t *Trajectory) Narrow(source string, label flow.Label) {
	t.state.narrow(Read{Source: source, Label: label})
}

func (t *trajectoryState) narrow(read Read) {
	if label := t.Label.Combine(read.Label); !label.Equal(t.Label) {
		// Clip keeps a child from writing into its parent's list.
		t.Label, t.Reads, t.Blocks = label, append(slices.Clip(t.Reads), read), nil
	}
}

// unscoped returns the call under which its denials are kept. They hold in every
// folder and for every client, so that a `cd` or a reconnect does not get an authority asked again.
func unscoped(c flow.Call) flow.Call {
	c.Dir, c.Client = "", ""
	return c
}

// recordOf returns what is settled about a call. It costs nothing while nothing is.
func (t *trajectoryState) recordOf(call flow.Call) (m callRecord) {
	if len(t.Records) == 0 {
		return m
	}
	if own := t.Records[call.Digest()]; own != nil {
		m = *own
	}
	if shared := t.Records[unscoped(call).Digest()]; shared != nil && !hasAll(m.Denied, shared.Denied) {
		m.Denied = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Denied, shared.Denied))))
	}
	return m
}

func (t *trajectoryState) storeRecord(call flow.Call, m callRecord) {
	if m.Denied != nil && (call.Dir != "" || call.Client != "") {
		shared := t.recordOf(unscoped(call))
		shared.Denied, m.Denied = m.Denied, nil
		t.storeRecord(unscoped(call), shared)
	}
	switch {
	case m.Annotation != nil || m.Denied != nil || m.Sanitized != "" || m.Granted != nil:
		m.OfClient = call.Client != ""
		put(&t.Records, call.Digest(), new(m))
	case len(t.Records) > 0:
		delete(t.Records, call.Digest())
	}
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// enqueue adds to a list of at most maxWaiting.
func enqueue[T any](list []T, item T) []T {
	return append(list[max(0, len(list)+1-maxWaiting):], item)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
