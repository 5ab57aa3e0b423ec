package event

import "touba/air"

// A Scope holds the keys that all events of one call, process or session share. See [Data.In].
type Scope interface{ scope() }

func (Call) scope()       {}
func (Process) scope()    {}
func (Invocation) scope() {}
func (Request) scope()    {}
func (Guard) scope()      {}
func (Checkpoint) scope() {}

// Call places an event within a run. The path starts with the path of each call around it.
type Call struct {
	Path string `json:"call_path"`
}

// Process names the tool, model provider or MCP server that an event is about. One of those three is set.
type Process struct {
	Tool     air.Ref `json:"tool_ref,omitzero"`
	Provider air.Ref `json:"provider_ref,omitzero"`
	Server   air.Ref `json:"server_ref,omitzero"`
	// Agent is the agent that made the call, if one did.
	Agent  air.Ref `json:"agent_ref,omitzero"`
	CallID string  `json:"call_id,omitzero"`
	*Effect
}

// Effect identifies one attempt at an external write.
type Effect struct {
	ID      string `json:"effect_id"`
	Attempt int    `json:"attempt_index"`
}

// Invocation names one step of one invocation of an agent.
type Invocation struct {
	Agent air.Ref `json:"agent_ref"`
	ID    string  `json:"invocation_id"`
	Step  int     `json:"step_index"`
}

// Request names a request that waits for a person.
type Request struct {
	ID   string `json:"request_id"`
	Path string `json:"call_path"`
	// SubjectDigest ties a decision to what the person was shown.
	SubjectDigest string    `json:"subject_digest"`
	Tool          air.Ref   `json:"tool_ref,omitzero"`
	Authorities   []air.Ref `json:"authority_refs,omitzero"`
}

// Guard says what an event of a guard is about. A nil field adds no key.
type Guard struct {
	ChildID string `json:"child_id,omitzero"`
	// Tool and CallID are pointers because a refused call may have an empty name or id, and the trace shows that.
	Tool         *string `json:"tool_ref,omitzero"`
	CallID       *string `json:"call_id,omitzero"`
	PolicyDigest string  `json:"policy_digest,omitzero"`
	// Service is the external service of the policy whose command opened a connection.
	Service string `json:"part,omitzero"`
	// RootLabel is the label of the root, if the answer of a child changed it.
	RootLabel string `json:"root_label,omitzero"`
}

// Checkpoint puts a guard's state under the hash chain. The last event of each commit has it.
type Checkpoint struct {
	StateDigest string `json:"state_digest"`
}
