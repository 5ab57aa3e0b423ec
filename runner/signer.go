package runner

import (
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
)

// A signer is who decides: a system account, or the holder of a token, named by its handle.
type signer struct{ kind, name string }

func (s signer) String() string { return s.kind + ":" + s.name }

// localAccount goes by the process's real user id. No variable, such as USER or SUDO_USER, is believed.
func localAccount() signer {
	uid := strconv.Itoa(os.Getuid())
	if account, err := user.LookupId(uid); err == nil {
		return signer{"account", account.Username}
	}
	return signer{"account", uid}
}

func (s signer) roles(m *manifest.Manifest) (roles []string) {
	for _, role := range slices.Sorted(maps.Keys(m.Approvers)) {
		members := m.Approvers[role].Accounts
		if s.kind == "token" {
			members = m.Approvers[role].Tokens
		}
		if slices.Contains(members, s.name) {
			roles = append(roles, role)
		}
	}
	return roles
}

// checkRoles refuses a signer who lacks a role that the request names.
func (r *request) checkRoles(who signer, m *manifest.Manifest) error {
	for _, role := range slices.Concat(r.Roles, r.Excluded) {
		if _, defined := m.Approvers[role]; !defined {
			return diag.Errorf(errcode.HumanApprovalAuthorityRequired, "the request %s names the role %q, which the manifest does not define", r.ID, role).At(m.Place("approvers")).
				Hintf(`add %q: {"accounts": […], "tokens": […]} under "approvers"; a paused run allows that change`, role)
		}
	}
	held := who.roles(m)
	if who.kind == "token" && len(held) == 0 {
		return diag.Errorf(errcode.HumanApprovalAuthorityRequired, "%s is no approver of this run's manifest", who).Hintf(`list its handle under "approvers"`)
	}
	for _, role := range r.Roles {
		if !slices.Contains(held, role) {
			return diag.Errorf(errcode.HumanApprovalRoleMissing, "the request %s needs the role %q, which %s does not have", r.ID, role, who).At(m.Place("approvers", role)).
				Hintf("ask one of its members: an account decides with `touba resume`, and a token through `touba serve`")
		}
	}
	return nil
}

// checkDistinct refuses a signer whom the request bars. Such a signer may still say no.
func (s *session) checkDistinct(r *request, who signer) error {
	conflict := func(what string) error {
		return diag.Errorf(errcode.HumanApprovalSignerConflict, "%s cannot approve the request %s: it %s", who, r.ID, what).Hintf("ask another approver")
	}
	if r.NotInitiator && s.origin.Initiator == who.String() {
		return conflict("started the run")
	}
	for _, role := range who.roles(s.manifest) {
		if slices.Contains(r.Excluded, role) {
			return conflict("has the excluded role " + strconv.Quote(role))
		}
	}
	for key := range s.journal {
		if !r.NotPrevious || !strings.HasPrefix(key, decisionKey) {
			continue
		}
		d, err := recall[decision](s.journal, key)
		if err != nil {
			return err
		}
		if d.Signer == who.String() && d.Verdict != answered {
			return conflict("has already signed in this run")
		}
	}
	return nil
}
