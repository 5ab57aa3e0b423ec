package sandbox

import (
	"iter"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// These are the keys of the limits, as the manifest writes them.
const (
	limitMemory    = "memory_mb"
	limitCPU       = "cpu_ms"
	limitProcesses = "processes"
	limitTmp       = "tmp_mb"
)

// maxLimit keeps a limit from overflowing when it is converted to bytes or nanoseconds.
const maxLimit = 1 << 32

// Limits are the resource limits for a process and all its descendants together.
type Limits struct {
	MemoryMB, CPUMS, Processes, TmpMB Limit
}

// A Limit is one resource limit. The zero value selects the default.
type Limit struct {
	Value int64
	// Explicit marks a limit that the operator set. If it cannot be enforced, the launch is refused, since the
	// operator relies on it.
	Explicit bool
}

// NewLimits returns the default limits, overridden by the given values. Their keys are those of
// [Limits.All].
func NewLimits(explicit map[string]int64) Limits {
	limit := func(key string) Limit {
		value, ok := explicit[key]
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

// check refuses a limit that is out of range, and an explicit limit that no mechanism enforces.
func (l Limits) check(mechanisms map[string][]string) error {
	for key, limit := range l.All() {
		switch {
		case limit.Value < 1 || limit.Value > maxLimit:
			return diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "the limit %s is %d", key, limit.Value).Hintf("choose a number from 1 to %d", int64(maxLimit))
		case limit.Explicit && len(mechanisms[key]) == 0:
			return diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "the limit %s cannot be enforced here", key).
				Hintf("run the handler in the Linux sandbox, or remove the limit")
		}
	}
	return nil
}
