package access

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// Deny refuses a request, with the cause and the next step.
func Deny(w http.ResponseWriter, status int, cause, next string) {
	Fail(w, status, diag.Errorf(errcode.GuardRequestRefused, "%s", cause).Hintf("%s", next))
}

// Fail replies with a diagnostic's code and words.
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

// Reply sends one line of JSON in one piece, so that no host acts on a part of it.
func Reply(w http.ResponseWriter, status int, body any) {
	data, err := json.Marshal(body, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // Only this program's own types get here.
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // A host that gets no reply blocks.
}
