package compiler

import (
	"slices"
	"strings"
	"unicode"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/opcode"
	"touba/internal/syntax"
	"touba/internal/value"
)

const (
	maxRoleBytes      = 128
	maxApprovalMillis = 30 * 24 * 60 * 60 * 1000
)

var (
	policyArguments = []string{"role", "timeout_ms", "distinct_from", "exclude_signers"}
	separations     = []string{"initiator", "previous", "initiator_and_previous"}
)

// interaction lowers `show` and `ask`.
func (b *body) interaction(s *air.Stmt, l *syntax.Line) {
	keyword, argument, missing := l.Head.Text, "message", errcode.MissingUserInteractionMessageArgument
	s.Kind = opcode.StmtShow
	if keyword == "ask" {
		s.Kind, argument, missing = opcode.StmtAsk, "prompt", errcode.MissingUserInteractionPromptArgument
	}
	if b.owner.is(air.KindFunction) {
		b.errorf(l.Span, errcode.UserInteractionInFunction, "a function cannot `%s`", keyword).Hintf("a function only computes; make `%s` a skill", b.owner.name.Text)
	}
	o := b.operands(l, errcode.MultipleCallResultBindings)
	for _, with := range o.with {
		if oneOf(b.module, with.Name.Word, []string{argument}, errcode.UnknownUserInteractionArgument, "an argument of `"+keyword+"`") {
			s.Value = b.value(with.Value, value.TypeText, inArgument, "the "+argument)
		}
	}
	if s.Value == nil && !o.hasTypoOf(argument) {
		b.errorf(l.Span, missing, "`%s` needs a %s", keyword, argument).Hintf("indent `with %s as \"…\"` below it", argument)
	}
	switch {
	case s.Kind == opcode.StmtAsk && o.into == nil:
		b.errorf(l.Span, errcode.MissingUserInteractionResultBinding, "`ask` needs a name for the answer").Hintf("indent `into answer` below it")
	case s.Kind == opcode.StmtShow && o.into != nil:
		b.errorf(o.seen.first["into"], errcode.UnexpectedUserInteractionResultBinding, "`show` has no result").Hintf("delete this line, or use `ask`")
	}
	b.bindResult(s, l, o, value.TypeText)
}

// hasTypoOf reports whether a `with` line seems to mean the argument, which is then not also reported as missing.
func (o operands) hasTypoOf(argument string) bool {
	return slices.ContainsFunc(o.with, func(w *syntax.With) bool { return diag.Nearest(w.Name.Text, []string{argument}) != "" })
}

func (b *body) approval(s *air.Stmt, l *syntax.Line, form *syntax.Approval) {
	s.Kind, s.Approval = opcode.StmtApprove, &air.Approval{Review: form.Review}
	if b.owner.is(air.KindFunction) {
		b.errorf(l.Span, errcode.HumanApprovalInFunction, "a function cannot ask for an approval").Hintf("a function only computes; make `%s` a skill", b.owner.name.Text)
	}
	o := b.operands(l, errcode.MultipleCallResultBindings)
	for _, with := range o.with {
		switch name := with.Name.Text; {
		case !oneOf(b.module, with.Name.Word, append([]string{"context"}, policyArguments...), errcode.UnknownHumanApprovalArgument, "an argument of an approval"):
		case name == "context":
			s.Value = b.expr(with.Value, "", inArgument).Expr
		case name == "timeout_ms":
			s.Approval.TimeoutMS = b.timeout(b.expr(with.Value, "", inArgument), with.Value.Span)
		default:
			b.policyText(s.Approval, with)
		}
	}
	if s.Value == nil && !o.hasTypoOf("context") {
		b.errorf(l.Span, errcode.MissingHumanApprovalContextArgument, "this approval shows the person nothing").Hintf("indent `with context as …` below it")
	}
	if o.into == nil {
		b.errorf(l.Span, errcode.MissingHumanApprovalDecisionBinding, "this approval has no name for its decision").Hintf("indent `into decision` below it")
	}
	b.bindResult(s, l, o, value.TypeApproval)
	b.decisionBranches(s, l, o.seen)
}

// decisionBranches lowers `on rejected` and `on expired`. Each must end in `give` or `stop`, because the statements
// after the approval assume that it was granted.
func (b *body) decisionBranches(s *air.Stmt, l *syntax.Line, seen *duplicateFinder) {
	for _, item := range l.Block {
		branch, ok := item.Form.(*syntax.OnDecision)
		if !ok {
			continue
		}
		seen.once("on "+branch.Decision, item.Span, errcode.UnsupportedCstNode)
		stmts, ends := b.block(item.Block)
		s.Cases = append(s.Cases, air.Case{Name: branch.Decision, Body: stmts})
		if !ends {
			code := errcode.HumanApprovalRejectionMustTerminate
			if branch.Decision == "expired" {
				code = errcode.HumanApprovalExpirationMustTerminate
			}
			b.errorf(item.Span, code, "a path leaves `on %s`, and would continue as if approved", branch.Decision).Hintf("end every path in it with `give` or `stop`")
		}
	}
}

// toolApproval lowers a tool's `human.approve`, which holds literal policy and nothing else.
func (m *module) toolApproval(l *syntax.Line, form *syntax.Approval) *air.Approval {
	if form.Review {
		m.errorf(l.Span, errcode.InvalidHumanApprovalPolicy, "a tool cannot have `human.review`").Hintf("write `human.approve`")
	}
	for _, item := range l.Block {
		if with, ok := item.Form.(*syntax.With); !ok || with.Name.Text == "context" {
			m.errorf(item.Span, errcode.InvalidHumanApprovalPolicy, "a tool's approval has no `context`, `into` or branches").
				Hintf("delete this; the person is shown the call's arguments, and anything but approval stops the run")
		}
	}
	policy := &air.Approval{}
	for _, with := range m.operands(l, errcode.MultipleCallResultBindings).with {
		switch name := with.Name.Text; {
		case name == "context" || !oneOf(m, with.Name.Word, policyArguments, errcode.UnknownHumanApprovalArgument, "an argument of a tool's approval"):
		case name != "timeout_ms":
			m.policyText(policy, with)
		case with.Value.Kind == syntax.ExprInt:
			policy.TimeoutMS = m.timeout(literal(value.TypeInt, with.Value.Number), with.Value.Span)
		default:
			m.errorf(with.Value.Span, errcode.InvalidHumanApprovalPolicy, "on a tool, `timeout_ms` must be a literal whole number").Hintf("write it as in `with timeout_ms as 60000`")
		}
	}
	return policy
}

func (m *module) timeout(duration typed, at syntax.Span) *air.Expr {
	millis, known := duration.Value.(float64)
	if !fits(duration.t, value.TypeInt) || known && (millis < 1 || millis > maxApprovalMillis) {
		m.errorf(at, errcode.InvalidHumanApprovalPolicy, "`timeout_ms` must be an Int from 1 to %d, which is 30 days", int64(maxApprovalMillis)).
			Hintf("write it in milliseconds, as in `with timeout_ms as 60000`")
	}
	return duration.Expr
}

// policyText reads `role`, `distinct_from` or `exclude_signers`. Each is a literal, so that a reader of the source sees who may decide.
func (m *module) policyText(policy *air.Approval, with *syntax.With) {
	name, e := with.Name.Text, with.Value
	switch text := e.Text; {
	case e.Kind != syntax.ExprText:
		m.errorf(e.Span, errcode.InvalidHumanApprovalPolicy, "`%s` must be plain text in quotes", name).Hintf("write a literal: who may decide is never computed")
	case name == "distinct_from":
		oneOf(m, syntax.Word{Span: e.Span, Text: text[:min(len(text), maxRoleBytes)]}, separations, errcode.InvalidHumanApprovalPolicy, "a value of `distinct_from`")
		policy.DistinctFrom = text
	case !m.shortName(syntax.Word{Span: e.Span, Text: text}, errcode.InvalidHumanApprovalPolicy, "`"+name+"`"):
	case name == "role":
		policy.Role = text
	default:
		policy.ExcludeSigners = text
	}
}

// shortName checks the name of a role, an effect or an attention mark. These are compared exactly, so invisible
// differences are refused.
func (m *module) shortName(name syntax.Word, code diag.Code, what string) bool {
	if text := name.Text; text != "" && len(text) <= maxRoleBytes && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, unicode.IsControl) {
		return true
	}
	m.errorf(name.Span, code, "%s must have 1 to %d bytes, no control character and no space at either end", what, maxRoleBytes).
		Hintf("write a short name, such as \"finance\"")
	return false
}
