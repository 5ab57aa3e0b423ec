package interp

import (
	"slices"
	"testing"

	"touba/flow"
	"touba/gate"
	"touba/internal/diag"
)

func TestTheReadToBlameIsKeptAmongMany(t *testing.T) {
	var m *taint
	for line := range 3 * maxReads {
		m = m.join(newTaint(gate.Read{Source: "tool:m/Fetch", At: diag.Place{Line: line}, Label: flow.Label{Trust: 1}}))
	}
	m = m.join(newTaint(gate.Read{Source: "tool:m/Record", Label: flow.Label{Audience: flow.Only(flow.Readers{})}}))
	if !slices.ContainsFunc(m.sources(), func(r gate.Read) bool { return r.Source == "tool:m/Record" }) || len(m.sources()) != maxReads+1 {
		t.Errorf("the taint remembers %v", m.sources())
	}
}
