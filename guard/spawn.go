package guard

import (
	"slices"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// ties are the spawns that are running or may still start a child. The engine
// forgets which spawn a child came from, and a host names it in its own ways.
type ties []*tie

// A tie is one released spawn. Its call id is unique only among its parent's.
type tie struct {
	Parent string `json:"parent,omitempty"`
	CallID string `json:"call_id"`
	// Prompt is the host's, for a fan-out whose children name it by that.
	Prompt   string   `json:"prompt,omitempty"`
	Children []string `json:"children,omitempty"`
	// Waiting says that it may start a child, and Ended that its result is in.
	Waiting bool `json:"waiting,omitzero"`
	Ended   bool `json:"ended,omitzero"`
}

// tie notes a released spawn. A prompt names only its latest fan-out, and never
// those of two trajectories, since a child could then start with the wrong label, nor
// two that are running, since the first would seem to have had no child.
func (o *operation) tie(call flow.Call, prompt string) error {
	spawn := &tie{Parent: o.acting(), CallID: call.ID, Waiting: true}
	if call.FanOut {
		spawn.Prompt = prompt
	}
	if slices.ContainsFunc(o.ties, func(t *tie) bool {
		return spawn.Prompt != "" && t.Prompt == spawn.Prompt && (t.Parent != spawn.Parent || !t.Ended)
	}) {
		return diag.Errorf(errcode.GuardChildUnknown, "another fan-out of this prompt is running, or is another agent's, so their children could not be told apart").
			Hintf("start the children one at a time")
	}
	o.ties = append(o.ties, spawn)
	return nil
}

// awaiting returns the spawns that a child may belong to, by what the host says of it.
func (o *operation) awaiting(callID, prompt string) (spawns []*tie) {
	for _, t := range slices.Backward(o.ties) {
		switch {
		case !t.Waiting:
		case callID == t.CallID, callID == "" && prompt != "" && prompt == t.Prompt:
			return []*tie{t}
		case callID == "" && t.Prompt == "":
			spawns = append(spawns, t)
		}
	}
	return spawns
}

func (o *operation) runningSpawn(callID string) *tie {
	for _, t := range o.ties {
		if t.CallID == callID && t.Parent == o.acting() && !t.Ended {
			return t
		}
	}
	return nil
}

// untie notes that a call has ended, be it a spawn or not.
func (o *operation) untie(callID string) {
	if spawn := o.runningSpawn(callID); spawn != nil {
		spawn.Ended, spawn.Children = true, nil
	}
	o.tidy()
}

// tidy follows the engine in which spawns still wait, and forgets those that are over.
func (o *operation) tidy() {
	if len(o.ties) == 0 {
		return
	}
	waiting := o.engine.Spawns()
	o.ties = slices.DeleteFunc(o.ties, func(t *tie) bool {
		t.Waiting = t.Waiting && slices.Contains(waiting, t.CallID)
		return t.Ended && !t.Waiting
	})
}
