package gate

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/strictjson"
	"touba/sandbox"
	"touba/trace/event"
)

const replyHint = `print one JSON object, {"ok": true, "value": …} or {"ok": false, "error": {"code": …, "message": …}}, and send all else to standard error`

// A reply is a handler's answer, in a form that the protocol allows.
type reply struct {
	ok     bool
	fields map[string]any
	// outcome and receipt come from the receipt of an external write.
	outcome string
	receipt event.Receipt
	// refused is the last connection that the handler was refused, or nil.
	refused *sandbox.Connection
}

func (p *passage) readReply(result *sandbox.Result) (*reply, error) {
	name := p.Tool.Ref.Name()
	if problem := p.explainEnding(result); problem != nil {
		return nil, problem
	}
	doc, err := strictjson.ParseValue("standard output", result.Stdout, errcode.ToolHandlerInvalidJson)
	if err != nil {
		problem := diag.Errorf(errcode.ToolHandlerInvalidJson, "the handler of %s did not print one JSON value", name).Hintf(replyHint)
		// A quoted piece of a secret would escape the mask.
		if cause := diag.From(err, errcode.ToolHandlerInvalidJson); p.Secrets.Find(result.Stdout) == "" {
			problem.Notef(cause.Place, "%s", cause.Message)
			if cause.Source != "" {
				problem.Notef(diag.Place{}, "that line starts: %.120s", cause.Source)
			}
		}
		return nil, p.withStderr(result, problem)
	}

	r := &reply{refused: result.Refused}
	r.fields, _ = doc.Root.(map[string]any)
	ok, isBoolean := r.fields["ok"].(bool)
	r.ok = ok
	_, hasValue := r.fields["value"]
	invalid := func(problem string) *diag.Diagnostic {
		return diag.Errorf(errcode.ToolHandlerInvalidResponse, "the answer of the handler of %s %s", name, problem).Hintf(replyHint)
	}
	switch {
	case r.fields == nil:
		return nil, invalid("is not a JSON object")
	case !isBoolean:
		return nil, invalid(`has no "ok" that is true or false`)
	case ok && !hasValue:
		return nil, invalid(`has "ok": true and no "value"`)
	}
	if key, found := strayKey(r.fields, "ok", "value", "error", "memory_metadata", "effect_receipt"); found {
		problem := invalid("has a key that the protocol does not know").Notef(diag.Place{}, "the key is %.80q", p.Secrets.Mask(key))
		if p.effect != nil {
			problem.Code = errcode.EffectReceiptInvalid
		}
		return nil, problem
	}
	if p.effect != nil {
		if r.outcome, err = p.readReceipt(r); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func strayKey(object map[string]any, known ...string) (string, bool) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(known, key) {
			return key, true
		}
	}
	return "", false
}

func (p *passage) readReceipt(r *reply) (outcome string, err error) {
	receipt, _ := r.fields["effect_receipt"].(map[string]any)
	outcome, _ = receipt["outcome"].(string)
	_, stray := strayKey(receipt, "effect_id", "request_digest", "outcome", "receipt_ref", "receipt_digest")
	var problem string
	switch {
	case receipt == nil:
		problem = `has no "effect_receipt"`
	case receipt["effect_id"] != p.effect.ID || receipt["request_digest"] != p.effect.RequestDigest:
		problem = "has a receipt for another effect or request"
	case stray || !slices.Contains([]string{effectApplied, effectNotApplied, effectUnknown}, outcome):
		problem = "has a receipt with an unknown key or outcome"
	default:
		reference := func(key string) *string {
			text, ok := receipt[key].(string)
			if !ok {
				return nil
			}
			return new(fmt.Sprintf("%.256s", p.Secrets.Mask(text)))
		}
		r.receipt = event.Receipt{Ref: reference("receipt_ref"), Digest: reference("receipt_digest")}
		return outcome, nil
	}
	return "", diag.Errorf(errcode.EffectReceiptInvalid, "%s is an external write, and its handler's answer %s", p.Tool.Ref.Name(), problem).
		Hintf(`add "effect_receipt", with the "effect_id" and "request_digest" of the request's "effect", and an "outcome" of applied, not_applied or unknown`)
}

// acceptReply turns a reply into the call's value, or into the failure that it reports.
func (p *passage) acceptReply(r *reply) error {
	name := p.Tool.Ref.Name()
	if !r.ok {
		report, _ := r.fields["error"].(map[string]any)
		code, _ := report["code"].(string)
		message, _ := report["message"].(string)
		code = fmt.Sprintf("%.128s", cmp.Or(p.Secrets.Mask(code), "ToolHandlerError"))
		p.Details = event.Details{HandlerErrorCode: code}
		problem := diag.Errorf(errcode.ToolHandlerReportedError, "the handler of %s reported the error %s", name, code)
		if message != "" {
			problem.Notef(diag.Place{}, "it says: %.2000s", p.Secrets.Mask(message))
		}
		return problem.Hintf("mend its cause, or catch it in a skill with `on failure handler`")
	}
	if r.outcome == effectUnknown {
		return diag.Errorf(errcode.EffectOutcomeUnknown, "the handler of %s gave a value, and a receipt that says that the outcome is unknown", name).
			Hintf("look for the effect %s in the system that it writes to", p.effect.ID)
	}
	if handle := p.Secrets.Find(r.fields["value"]); handle != "" {
		return diag.Errorf(errcode.SecretValueInResult, "the result of %s holds the value of the secret %s", name, handle).
			Hintf("have the handler use the secret, and not return it")
	}
	if metadata, reported := r.fields["memory_metadata"]; reported {
		if err := p.acceptMemoryMetadata(metadata); err != nil {
			return err
		}
	}
	value, bad := p.Types.Decode(p.Tool.Gives, r.fields["value"])
	if bad != nil {
		p.Details = event.Details{SchemaPath: "$" + bad.Path}
		return diag.Errorf(errcode.ToolOutputSchemaInvalid, "%s gives %s, and in its handler's value %v", name, p.Tool.Gives, bad).
			Hintf("%s", cmp.Or(bad.Hint, "make the handler and the tool's `gives` agree"))
	}
	p.Value = value
	return nil
}

func (p *passage) commandLine() string {
	return fmt.Sprintf("%.200s", p.Secrets.Mask(strings.Join(append([]string{p.binding.Handler.Command}, p.binding.Handler.Args...), " ")))
}

// withStderr adds the end of standard error to a failure, if the operator asked for it.
func (p *passage) withStderr(result *sandbox.Result, problem *diag.Diagnostic) *diag.Diagnostic {
	switch {
	case len(bytes.TrimSpace(result.Stderr)) == 0:
	case p.ShowStderr:
		quote(problem, lastLines(result.Stderr, 40))
	default:
		problem.Notef(diag.Place{}, "its standard error is private; --show-stderr shows the end of it")
	}
	return problem
}

func lastLines(stream []byte, n int) []string {
	lines := strings.Split(strings.TrimSpace(string(stream[max(0, len(stream)-16<<10):])), "\n")
	return lines[max(0, len(lines)-n):]
}

func quote(problem *diag.Diagnostic, lines []string) {
	for _, line := range lines {
		problem.Notef(diag.Place{}, "stderr | %.300s", strings.TrimRight(line, "\r"))
	}
}
