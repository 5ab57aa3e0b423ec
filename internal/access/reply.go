package access

import (
	"net/http"
	"strconv"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
)

// Deny refuses a request to a guard, with the cause and the next step.
func Deny(w http.ResponseWriter, status int, cause, next string) {
	Fail(w, status, diag.Errorf(errcode.GuardRequestRefused, "%s", cause).Hintf("%s", next))
}

// Fail replies with an error in the format of the hook protocol: {"code": CODE, "error": TEXT}.
func Fail(w http.ResponseWriter, status int, d *diag.Diagnostic) {
	text := d.Message
	if d.File != "" {
		text = d.Place.String() + ": " + text
	}
	if d.Hint != "" {
		text += "; " + d.Hint
	}
	Reply(w, status, map[string]any{"error": text, "code": d.Code})
}

// ErrorBody returns an error in the format of `touba serve`: {"error": {"code": CODE, "message": TEXT, "hint": TEXT}}.
func ErrorBody(d *diag.Diagnostic) map[string]any {
	return map[string]any{"error": map[string]any{"code": d.Code, "message": d.Message, "hint": d.Hint}}
}

// Reply sends one line of JSON. It states the length, so that a client notices a reply that was cut short.
func Reply(w http.ResponseWriter, status int, body any) {
	data := jsonenc.Must(body)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)+1))
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // This fails only if the client has gone.
}
