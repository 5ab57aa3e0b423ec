package interp

import (
	"regexp"
	"slices"
	"strings"

	"touba/air"
	"touba/gate"
	"touba/internal/diag"
	"touba/internal/jsonenc"
	"touba/trace/event"
)

// markAnswer returns the mark of the agent's answer: its own, unless the agent sanitizes trust.
func (a *invocation) markAnswer(answer *mark) (*mark, error) {
	if !a.checked {
		return nil, nil
	}
	answer = a.see(answer.and(a.context()))
	contract, err := a.source.Contract(a.proc.Callable, nil)
	if err != nil {
		return nil, err
	}
	if gaps := contract.Check(nil, answer.value(), nil, a.Directory); len(gaps) > 0 {
		problem, details := gate.Violation(a.source, "the answer of "+a.proc.Ref.Name(), gaps, answer.sources(), a.Directory)
		a.note(event.FlowRefused.With(details))
		return nil, a.failedWith(problem, a.at, event.Details{Violation: &details})
	}
	return answer.relabelled(contract.Result(answer.value()), gate.Read{Source: a.proc.Ref, At: a.at.place}), nil
}

// readerMarks returns the mark of the arguments that name readers. Whether a call passes depends on
// their values, so the model learns of a reference among them from either outcome.
func readerMarks(callee *procedure, args arguments) (m *mark) {
	if callee.kind != air.KindTool || callee.Flow == nil {
		return nil
	}
	paths := callee.Flow.RequiresAudience.Params
	if delta := callee.Flow.Delta; delta != nil {
		paths = slices.Concat(paths, delta.Audience.Params)
	}
	for _, path := range paths {
		param, _, _ := strings.Cut(path, ".")
		m = m.and(args.marks[callee.ParamIndex(param)])
	}
	return m
}

// readable reports whether the agent may have what a callee gave. The last value of a body
// with no `gives` does not carry the conditions that chose it, and has no place in the compiler's proof.
func (a *invocation) readable(callee *procedure) bool { return callee.Gives != "" || !a.checked }

var quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// explainBlock tells the model why a call was not made, and what it can still do.
//
// A label keeps the names of its readers through a sanitizer, though they may come from untrusted
// or restricted data. So only a name that the model already has, or that the source has, is quoted.
func (a *invocation) explainBlock(problem *diag.Diagnostic, arguments any) string {
	known := []any{arguments, a.request.Inputs}
	for _, turn := range a.request.Turns {
		for _, o := range turn.Observations {
			known = append(known, o.Arguments, o.Value)
		}
	}
	for _, c := range a.source.Callables {
		known = append(known, c.Flow)
	}
	quotable := jsonenc.Text(known)
	reasons := []string{problem.Message}
	for _, note := range problem.Notes {
		reasons = append(reasons, quotedText.ReplaceAllStringFunc(note.Message, func(name string) string {
			if a.request.Opaque || !strings.Contains(quotable, name) {
				return "a hidden name"
			}
			return name
		}))
	}
	return "Blocked: " + strings.Join(reasons, "; ") + ". Remedies: " + problem.Hint +
		". What you have read restricts every later call of yours. If no allowed call does the job, put your draft in your final answer, for your caller to send."
}

// describeContract tells the model, from the source alone, what a call will cost it and what it demands.
func describeContract(f *air.Flow) (text string) {
	if f == nil {
		return ""
	}
	spell := func(r air.Readers) string {
		names := slices.Clone(r.Entries)
		for _, param := range r.Params {
			names = append(names, "those in `"+param+"`")
		}
		return strings.Join(names, ", ")
	}
	if f.Delta != nil && !f.Delta.Audience.IsZero() {
		text += " Once you read its result, you can send data only to: " + spell(f.Delta.Audience) + "."
	}
	if f.Delta != nil && f.Delta.Trust != "" {
		text += " Once you read its result, your calls have at most the trust " + f.Delta.Trust + "."
	}
	if !f.RequiresAudience.IsZero() {
		text += " It shows its arguments to: " + spell(f.RequiresAudience) + "." +
			" If you pass it a reference, reading its result restricts you as reading that value would."
	}
	for _, rule := range f.RequiresTrust {
		text += " It needs the trust " + rule.Rank + "."
	}
	if f.SanitizesAudience != nil {
		text += " Its result may be sent to: " + strings.Join(f.SanitizesAudience.To, ", ") + "."
	}
	return text
}
