package access

import (
	"slices"
	"testing"

	"touba/internal/diag"
	"touba/internal/errcode"
)

func TestOnlyAnExposedAddressGetsAWarning(t *testing.T) {
	for address, want := range map[string][]diag.Code{"127.0.0.1:0": nil, "0.0.0.0:0": {errcode.ServeExposed}} {
		var got []diag.Code
		listener, err := Listen(address, "0123456789abcdef", func(warnings ...*diag.Diagnostic) { got = append(got, warnings[0].Code) })
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
		if !slices.Equal(got, want) {
			t.Errorf("%s gives the warnings %q, want %q", address, got, want)
		}
	}
}
