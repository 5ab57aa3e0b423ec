package approval

import (
	"touba/air"
	"touba/runner/internal/interp"
)

// Ask returns the answer to an `ask` statement, or an [*interp.Pause] if there is none yet.
func (l *Ledger) Ask(q interp.Question) (air.Text, error) {
	d, err := l.await(l.newRequest(Question, q.Site, q.Path, air.Plain(q.Subject)))
	if err != nil {
		return "", err
	}
	answer, _ := d.Answer.(string)
	return air.Text(answer), nil
}

// Approve returns the decision on an approval statement or an agent's review as
// a value of the type Approval, or an [*interp.Pause] if there is none yet.
func (l *Ledger) Approve(q interp.Question) (*air.Record, error) {
	r := l.newRequest(Approval, q.Site, q.Path, air.Plain(q.Subject))
	r.Mode, r.Handled = modeRequired, q.Handled
	if q.Policy.Review {
		r.Mode = modeReview
	}
	r.addPolicy(q.Policy.Role, q.Policy.DistinctFrom, q.Policy.ExcludeSigners, q.Timeout)
	d, err := l.await(r)
	if err != nil {
		return nil, err
	}
	var roles []air.Value
	for _, role := range d.Roles {
		roles = append(roles, air.Text(role))
	}
	return air.NewRecord(air.ApprovalDecl(), []air.Value{
		air.Text(d.Verdict), optionalText(d.Signer), air.NewList(air.ListOf(air.TypeText), roles),
		air.Text(r.ID), air.Text(r.RunID), air.Text(d.At.Format("2006-01-02T15:04:05.000Z")), optionalText(d.Comment),
	}), nil
}

// optionalText returns an optional that is absent for an empty text.
func optionalText(text string) air.Value {
	if text == "" {
		return air.NewOptional(air.OptionalOf(air.TypeText), nil)
	}
	return air.NewOptional(air.OptionalOf(air.TypeText), air.Text(text))
}
