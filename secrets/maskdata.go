package secrets

import (
	"github.com/go-json-experiment/json"

	"touba/internal/jsonenc"
)

// MaskValue returns a value with every secret in it masked, at any depth. The value
// is a text or anything that encodes as JSON. If it holds no secret, it is returned as it is.
func (v *Vault) MaskValue(value any) any {
	if text, isText := value.(string); isText {
		return v.Mask(text)
	}
	patterns := v.patterns()
	if searchData(patterns, value) == nil {
		return value
	}
	// A secret can span several values, and two masked keys can become equal. Then nothing of the value is kept.
	var masked any
	data, err := jsonenc.Marshal(value)
	if err != nil || json.Unmarshal([]byte(v.MaskJSON(string(data))), &masked) != nil || searchData(patterns, masked) != nil {
		return redacted
	}
	return masked
}

// MaskJSON masks each key, text and number of a valid JSON document, and returns
// valid JSON. Texts are masked in decoded form, so that an escape hides nothing.
func (v *Vault) MaskJSON(document string) string {
	return jsonenc.ReplaceScalars(document, func(_, text string) string { return v.MaskText(text) })
}

// MaskText is [Vault.Mask] for a text that may be JSON, and keeps as much of that JSON as it can.
func (v *Vault) MaskText(text string) string {
	if jsonenc.IsDocument(text) {
		text = v.MaskJSON(text)
	}
	// A secret may itself be a JSON document, which no single value of it matches.
	return v.Mask(text)
}
