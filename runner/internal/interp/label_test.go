package interp

import (
	"slices"
	"testing"

	"touba/flow"
	"touba/gate"
	"touba/internal/diag"
)

func TestTheReadToBlameIsKeptAmongMany(t *testing.T) {
	var m *mark
	for line := range 3 * mostReads {
		m = m.and(newMark(gate.Read{Source: "tool:m/Fetch", At: diag.Place{Line: line}, Label: flow.Label{Trust: 1}}))
	}
	m = m.and(newMark(gate.Read{Source: "tool:m/Record", Label: flow.Label{Audience: flow.Only(flow.Readers{})}}))
	if !slices.ContainsFunc(m.sources(), func(r gate.Read) bool { return r.Source == "tool:m/Record" }) || len(m.sources()) != mostReads+1 {
		t.Errorf("the mark remembers %v", m.sources())
	}
}
