package approval

import (
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
)

const (
	accountKind = "account"
	tokenKind   = "token"
)

// A Signer is whoever makes a decision: an account of the operating system, or the holder of a bearer token.
type Signer struct{ kind, name string }

// LocalAccount returns the account that runs this process. It uses the real user
// ID, because anyone can set a variable such as USER or SUDO_USER.
func LocalAccount() Signer {
	uid := strconv.Itoa(os.Getuid())
	if account, err := user.LookupId(uid); err == nil {
		return Signer{accountKind, account.Username}
	}
	return Signer{accountKind, uid}
}

// TokenHolder returns the signer who holds the token that is stored under a secret's handle.
// The caller must have authenticated them.
func TokenHolder(handle string) Signer { return Signer{tokenKind, handle} }

// String returns "account:NAME" or "token:HANDLE", the form that the journal and the trace store.
func (s Signer) String() string { return s.kind + ":" + s.name }

// Roles returns the roles that a manifest gives the signer, sorted.
func (s Signer) Roles(m *manifest.Manifest) (roles []string) {
	for _, role := range slices.Sorted(maps.Keys(m.Approvers)) {
		members := m.Approvers[role].Accounts
		if s.kind == tokenKind {
			members = m.Approvers[role].Tokens
		}
		if slices.Contains(members, s.name) {
			roles = append(roles, role)
		}
	}
	return roles
}

// MissingRole returns a role that the request needs and that is not among those held, if there is one.
func (r *Request) MissingRole(held []string) (role string, missing bool) {
	for _, role := range r.Roles {
		if !slices.Contains(held, role) {
			return role, true
		}
	}
	return "", false
}

// checkRoles refuses a signer who lacks a role that the request needs.
func (l *Ledger) checkRoles(r *storedRequest, who Signer) error {
	m := l.Manifest
	// An undefined role is an error even if it is only excluded: a misspelt name would exclude nobody.
	for _, role := range slices.Concat(r.Roles, r.ExcludedRoles) {
		if _, defined := m.Approvers[role]; !defined {
			return diag.Errorf(errcode.HumanApprovalAuthorityRequired, "the request %s names the role %q, which the manifest does not define", r.ID, role).At(m.Place("approvers")).
				Hintf(`add %q: {"accounts": […], "tokens": […]} under "approvers"; a paused run allows that change`, role)
		}
	}
	// A request that names no role is open to any local account that can write the store.
	// A token arrives over the network, so it must always belong to some role.
	held := who.Roles(m)
	if who.kind == tokenKind && len(held) == 0 {
		return diag.Errorf(errcode.HumanApprovalAuthorityRequired, "%s is not an approver in this run's manifest", who).Hintf(`list its handle under "approvers"`)
	}
	if role, missing := r.MissingRole(held); missing {
		return diag.Errorf(errcode.HumanApprovalRoleMissing, "the request %s needs the role %q, which %s does not have", r.ID, role, who).At(m.Place("approvers", role)).
			Hintf("ask one of its members: an account decides with `touba resume`, and a token through `touba serve`")
	}
	return nil
}

// checkSeparationOfDuties refuses a signer whom the request bars, so that one
// person cannot both ask for an action and approve it, or approve it twice.
func (l *Ledger) checkSeparationOfDuties(r *storedRequest, who Signer) error {
	conflict := func(reason string) error {
		return diag.Errorf(errcode.HumanApprovalSignerConflict, "%s cannot approve the request %s: it %s", who, r.ID, reason).Hintf("ask another approver")
	}
	if r.NotInitiator && l.Journal.Origin.Initiator == who.String() {
		return conflict("started the run")
	}
	for _, role := range who.Roles(l.Manifest) {
		if slices.Contains(r.ExcludedRoles, role) {
			return conflict("has the excluded role " + strconv.Quote(role))
		}
	}
	if !r.NotPrevious {
		return nil
	}
	for id := range decisions.Names(l.Journal.Earlier) {
		d, err := decisions.Get(l.Journal.Earlier, id)
		if err != nil {
			return err
		}
		if d.Signer == who.String() && d.Verdict != answered {
			return conflict("has already signed in this run")
		}
	}
	return nil
}
