package sandbox

import (
	"iter"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// The keys of the limits.
const (
	limitMemory    = "memory_mb"
	limitCPU       = "cpu_ms"
	limitProcesses = "processes"
	limitTmp       = "tmp_mb"
)

// mostLimit keeps a limit from overflowing as bytes or nanoseconds.
const mostLimit = 1 << 32

// Limits bounds what a process and all its descendants use together.
type Limits struct {
	MemoryMB, CPUMS, Processes, TmpMB Limit
}

// A Limit is one bound. The zero Limit stands for the default.
type Limit struct {
	Value int64
	// Explicit makes a launch that cannot enforce the limit a refusal.
	Explicit bool
}

// NewLimits returns the defaults, with the written values in their place. Those have the keys of [Limits.All].
func NewLimits(written map[string]int64) Limits {
	limit := func(key string) Limit {
		value, ok := written[key]
		return Limit{value, ok}
	}
	return Limits{limit(limitMemory), limit(limitCPU), limit(limitProcesses), limit(limitTmp)}.withDefaults()
}

func (l Limits) withDefaults() Limits {
	or := func(limit Limit, value int64) Limit {
		if limit == (Limit{}) {
			limit.Value = value
		}
		return limit
	}
	return Limits{or(l.MemoryMB, 2048), or(l.CPUMS, 600_000), or(l.Processes, 128), or(l.TmpMB, 256)}
}

// All yields each limit under its key: "memory_mb", "cpu_ms", "processes" and "tmp_mb".
func (l Limits) All() iter.Seq2[string, Limit] {
	return func(yield func(string, Limit) bool) {
		_ = yield(limitMemory, l.MemoryMB) && yield(limitCPU, l.CPUMS) && yield(limitProcesses, l.Processes) && yield(limitTmp, l.TmpMB)
	}
}

// check refuses a limit that is out of range, or that is written and has no means to enforce it.
func (l Limits) check(means map[string][]string) error {
	for key, limit := range l.All() {
		switch {
		case limit.Value < 1 || limit.Value > mostLimit:
			return diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "the limit %s is %d", key, limit.Value).Hintf("choose a number from 1 to %d", int64(mostLimit))
		case limit.Explicit && len(means[key]) == 0:
			return diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "the limit %s cannot be enforced here", key).
				Hintf("run the handler in the Linux sandbox, or remove the limit")
		}
	}
	return nil
}
