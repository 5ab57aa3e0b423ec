package conformance_test

import (
	"testing"

	"touba/internal/testbin"
)

// TestLanguageGuarantees runs the scripts of language/, which show through the binary
// what a program can rely on, from its source and from AIR that no build would write.
func TestLanguageGuarantees(t *testing.T) { testbin.Scripts(t, "language") }
