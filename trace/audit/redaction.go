package audit

import (
	"maps"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// These are the redaction policies.
const (
	noSecrets = "no_secrets"
	noPrompts = "no_secrets_no_raw_prompts"
	noContent = "no_secrets_no_raw_prompts_no_memory_content"
)

// RedactionPolicies lists the policies that a trace can be checked against. The first is the strictest,
// and the default.
func RedactionPolicies() []string { return []string{noContent, noPrompts, noSecrets} }

// Secrets finds the values of a project's secrets. Each method returns the handle of one that occurs, or "".
type Secrets interface {
	Find(data any) string
	// FindInFile skips values so short that they could match the file format's own words.
	FindInFile(data []byte) string
}

// A leak is a kind of content that a trace must not hold, with the payload keys that indicate it.
type leak struct {
	code diag.Code
	keys []string
	// allowedBy lists the policies that permit it.
	allowedBy []string
}

// The keys are in lower case, without "_" and "-".
var leaks = []leak{
	{errcode.TraceAuditSecretLeakDetected, strings.Fields("password passwd secret secretvalue token accesstoken apikey privatekey authorization credentials connectionstring"), nil},
	{errcode.TraceAuditUserInputLeakDetected, strings.Fields("arguments inputs userinput answer result stdout stderr"), nil},
	{errcode.TraceAuditPromptLeakDetected, strings.Fields("prompt rawprompt instructions messages completion"), []string{noSecrets}},
	{errcode.TraceAuditMemoryContentLeakDetected, strings.Fields("content memorycontent raw document"), []string{noSecrets, noPrompts}},
}

var separators = strings.NewReplacer("_", "", "-", "")

// keysIn returns the keys of decoded JSON, at any depth.
func keysIn(value any) (keys []string) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			keys = append(append(keys, key), keysIn(value[key])...)
		}
	case []any:
		for _, item := range value {
			keys = append(keys, keysIn(item)...)
		}
	}
	return keys
}

// checkRedaction fails the audit if the trace holds what the policy forbids. It cannot remove that content
// instead, because that would break the hash chain.
func (a *auditor) checkRedaction() {
	for _, e := range a.events {
		for _, key := range keysIn(map[string]any(e.Payload)) {
			plain := separators.Replace(strings.ToLower(key))
			for _, l := range leaks {
				if slices.Contains(l.keys, plain) && !slices.Contains(l.allowedBy, a.Redaction) {
					a.report(diag.Errorf(l.code, "%v has the key %q, which the policy %s forbids", e, key, a.Redaction).
						Hintf("touba records no such key: find out what wrote it, and treat the store as holding that content"))
				}
			}
		}
	}
	if a.options.Secrets != nil {
		a.findSecrets(a.options.Secrets)
	}
	a.finishCheck(Check{Subject: "redaction", Detail: a.detail("meets ", "does not meet ") + a.Redaction})
}

func (a *auditor) findSecrets(secrets Secrets) {
	found := func(where any, handle string) {
		if handle != "" {
			a.report(diag.Errorf(errcode.TraceAuditSecretLeakDetected, "%v holds the value of the secret %s", where, handle).
				Hintf("give it a new value at its issuer and with `touba secret set %s`; the old one is then harmless, and the run can be exported", handle))
		}
	}
	found("the run's head", secrets.FindInFile([]byte(a.Run.Reason+"\n"+string(a.Run.Entry))))
	for _, link := range a.chain.Links {
		e, _ := link.Decode() // One that cannot be read has already failed the audit.
		handle := secrets.FindInFile(link.Event)
		if handle == "" && e.Message != "" {
			handle = secrets.Find(e.Message)
		}
		found(e, handle)
	}
	for _, f := range a.tied {
		found("the "+f.Role+" file ("+f.where+")", secrets.FindInFile([]byte(f.Content)))
	}
}
