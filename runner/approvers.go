package runner

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"touba/internal/access"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/runner/internal/approval"
	"touba/secrets"
)

const maxDecisionBytes = 1 << 20

// authenticate returns the holder of a request's bearer token. A token whose
// value two handles share names nobody, since one person could then sign twice.
func (setup *setup) authenticate(r *http.Request) (who approval.Signer, ok bool) {
	list, _ := setup.Secrets.List()
	var holders []approval.Signer
	for _, secret := range list {
		candidate := approval.TokenHolder(secret.Handle)
		if secret.Status != secrets.Active || len(candidate.Roles(setup.Manifest)) == 0 {
			continue
		}
		if access.HasBearer(r, secret.Value.Reveal()) {
			holders = append(holders, candidate)
		}
	}
	if len(holders) != 1 {
		return approval.Signer{}, false
	}
	return holders[0], true
}

// approvals lists the requests that a token's roles cover, or decides one.
func (s *server) approvals(setup *setup, r *http.Request) response {
	who, ok := setup.authenticate(r)
	if !ok {
		return refusal(http.StatusUnauthorized, diag.Errorf(errcode.HumanApprovalAuthorityRequired, "the request has no token of an approver").Hintf("send it as `Authorization: Bearer TOKEN`"))
	}
	pending, err := Pending(s.store)
	if err != nil {
		s.report(setup.admission, err)
		return unavailable("the store cannot be read")
	}
	if r.Method == http.MethodGet {
		held := who.Roles(setup.Manifest)
		lacking := func(role string) bool { return !slices.Contains(held, role) }
		pending = slices.DeleteFunc(pending, func(p Request) bool { return slices.ContainsFunc(p.Roles, lacking) })
		return response{http.StatusOK, map[string]any{"requests": pending}}
	}

	id := strings.TrimPrefix(r.URL.Path, approvalsPath+"/")
	i := slices.IndexFunc(pending, func(p Request) bool { return p.ID == id })
	if i < 0 {
		return refusal(http.StatusNotFound, diag.Errorf(errcode.UnknownApprovalReference, "no such request waits: it may be decided, or its run may be busy with another").
			Hintf("GET %s lists those that wait", approvalsPath))
	}
	body, refused := readBody(r, maxDecisionBytes, errcode.InvalidHumanApprovalDecision)
	if refused != nil {
		return *refused
	}
	var sent struct {
		Decision string  `json:"decision"`
		Answer   *string `json:"answer"`
		Comment  string  `json:"comment"`
	}
	if json.Unmarshal(body, &sent, json.RejectUnknownMembers(true)) != nil || !slices.Contains([]string{"", approval.Approved, approval.Rejected}, sent.Decision) {
		return refusal(http.StatusBadRequest, diag.Errorf(errcode.InvalidHumanApprovalDecision, "the body is no decision").
			Hintf(`send {"decision": "approved"}, {"decision": "rejected"} or {"answer": "…"}, with a "comment" if you like`))
	}
	o := s.resumeOptions(pending[i].RunID)
	o.signer, o.Decision = who, &Decision{Request: id, Approve: sent.Decision == approval.Approved, Reject: sent.Decision == approval.Rejected, Answer: sent.Answer, Comment: sent.Comment}
	return s.decide(o)
}

var decisionStatuses = map[diag.Code]int{
	errcode.InvalidHumanApprovalDecision: http.StatusBadRequest, errcode.SecretValueInUserInteraction: http.StatusBadRequest,
	errcode.HumanApprovalAuthorityRequired: http.StatusForbidden, errcode.HumanApprovalRoleMissing: http.StatusForbidden, errcode.HumanApprovalSignerConflict: http.StatusForbidden,
	errcode.TraceWriteFailed: http.StatusServiceUnavailable,
}

// decide answers once the decision is on the disk. Only then does the run wait for a slot.
func (s *server) decide(o ResumeOptions) response {
	answer := make(chan response, 1)
	var started, hasSlot bool
	o.service.decided = func(verdict string, askedToStop func() bool) {
		started = true
		s.logf("%s: %s is %s (%s)", o.Run, o.Decision.Request, verdict, o.signer)
		answer <- response{http.StatusAccepted, map[string]any{"status": "accepted", "run_id": o.Run, "decision": verdict}}
		for !hasSlot && !askedToStop() {
			select {
			case s.slots <- struct{}{}:
				hasSlot = true
			case <-s.closing:
				return
			case <-time.After(10 * pollInterval):
			}
		}
	}
	s.work.Go(func() {
		r := Resume(s.runs, o)
		if hasSlot {
			<-s.slots
			s.nudge()
		}
		s.logOutcome(o.Run, r)
		if !started {
			status, known := decisionStatuses[r.Problems[0].Code]
			if !known {
				status = http.StatusConflict
			}
			answer <- refusal(status, r.Problems[0])
		}
	})
	return <-answer
}
