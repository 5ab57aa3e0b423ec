package event

// These events follow what a run asks of people, and what it shows them.
const (
	HumanApprovalRequested   Kind[Ask]      = "human_approval_requested"
	UserInteractionRequested Kind[Ask]      = "user_interaction_requested"
	UnknownOutcomeRequested  Kind[Ask]      = "unknown_outcome_requested"
	HumanApprovalPaused      Kind[None]     = "human_approval_paused"
	UserInteractionPaused    Kind[None]     = "user_interaction_paused"
	UnknownOutcomePaused     Kind[None]     = "unknown_outcome_paused"
	HumanApprovalDecided     Kind[Decision] = "human_approval_decided"
	UserInteractionAnswered  Kind[Decision] = "user_interaction_answered"
	UnknownOutcomeDecided    Kind[Decision] = "unknown_outcome_decided"
	HumanApprovalResumed     Kind[None]     = "human_approval_resumed"
	HumanApprovalRejected    Kind[None]     = "human_approval_rejected"
	HumanApprovalExpired     Kind[None]     = "human_approval_expired"
	ToolApprovalAuthorized   Kind[Signer]   = "tool_approval_authorized"
	UnknownOutcomeLeft       Kind[None]     = "unknown_outcome_left"
	UserInteractionShown     Kind[Size]     = "user_interaction_shown"
)

// Ask lists the roles that the signer of a decision needs. The Deadline is in RFC 3339 form.
type Ask struct {
	Roles    []string `json:"roles"`
	Deadline string   `json:"deadline,omitzero"`
}

// Decision records what a person decided. The Digest covers the whole decision, which only the journal holds.
type Decision struct {
	Verdict string   `json:"decision"`
	Digest  string   `json:"decision_digest"`
	Subject string   `json:"subject_ref"`
	Roles   []string `json:"attested_roles"`
}

// Signer names the person whose approval let a call go ahead.
type Signer struct {
	Subject string `json:"subject_ref"`
}

// Size is the length of a message that was shown.
type Size struct {
	Bytes int `json:"bytes"`
}
