package secrets

import (
	"testing"

	"touba/internal/jsonenc"
)

func TestMaskValueReachesEveryText(t *testing.T) {
	type name string
	type nested struct{ Roles []name }
	v := vaultOf(`open"sesame`)
	for _, test := range []struct {
		value any
		want  string
	}{
		{`a open"sesame`, `"a [redacted-secret]"`},
		{name(`open"sesame`), `"[redacted-secret]"`},
		{nested{[]name{"ops", `open"sesame`}}, `{"Roles":["ops","[redacted-secret]"]}`},
		{map[string]int{`open"sesame`: 1}, `{"[redacted-secret]":1}`},
		{[]string{`{"k":"open\"sesame"}`}, `["{\"k\":\"[redacted-secret]\"}"]`},
		{nested{[]name{"ops"}}, `{"Roles":["ops"]}`},
	} {
		if got := jsonenc.Text(v.MaskValue(test.value)); got != test.want {
			t.Errorf("%v: got %s, want %s", test.value, got, test.want)
		}
	}
	// This secret spans two values, so that neither holds it alone.
	if got := vaultOf(`open","sesame`).MaskValue([]string{"open", "sesame"}); got != redacted {
		t.Errorf("got %v", got)
	}
}
