package peers

import (
	"slices"
	"testing"
	"time"
)

const rounds = 501

// pass makes and checks each decision once, and returns the nanoseconds per decision of each batch. A
// batch is short and holds every kind of call. A longer one would be interrupted more often, which
// would be unfair to the slower engine.
func (s side) pass(b *testing.B) (times []float64) {
	for batch := range slices.Chunk(s, 2*len(rules)) {
		start := time.Now()
		for i, decide := range batch {
			if decide() != (i%2 == 0) {
				b.Fatal("a decision is wrong")
			}
		}
		times = append(times, float64(time.Since(start).Nanoseconds())/float64(len(batch)))
	}
	return times
}

func median(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }

func target(b *testing.B, unit string, ratio float64, met bool, wanted string) {
	b.ReportMetric(ratio, unit)
	b.Logf("%s is %.2f; the target is %s: %s", unit, ratio, wanted, map[bool]string{true: "met", false: "MISSED"}[met])
}

// BenchmarkFlowDecision measures a decision on a policy of 100 tools. The engines alternate, and each
// makes a warm-up pass before its timed pass.
func BenchmarkFlowDecision(b *testing.B) {
	sides := []side{flowSide(flowPolicy(b)), cedarSide(), opaSide(b)}
	times := make([][]float64, len(sides))
	for range rounds {
		for i, s := range sides {
			s.pass(b)
			times[i] = append(times[i], s.pass(b)...)
		}
	}
	ours, cedar, opa := median(times[0]), median(times[1]), median(times[2])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "flow-ns")
	b.ReportMetric(cedar, "cedar-ns")
	b.ReportMetric(opa, "opa-ns")
	target(b, "flow/cedar", ours/cedar, ours <= cedar, "at most 1")
	target(b, "opa/flow", opa/ours, opa >= 4*ours, "at least 4")
}

// BenchmarkFlowAge compares 200 early decisions of a new trajectory with 200 decisions of one that has
// already made 100,000.
func BenchmarkFlowAge(b *testing.B) {
	policy := flowPolicy(b)
	old := flowSide(policy)
	for range 100_000 / len(old) {
		old.pass(b)
	}
	var early, late []float64
	for range rounds {
		young := flowSide(policy)
		young[:8].pass(b)
		old[:8].pass(b)
		early, late = append(early, young.pass(b)...), append(late, old.pass(b)...)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(early), "early-ns")
	b.ReportMetric(median(late), "late-ns")
	ratio := median(late) / median(early)
	target(b, "late/early", ratio, ratio <= 1.2, "at most 1.2")
}
