package interp

import (
	"context"
	"time"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
)

// This file holds the limits that are not counted in units: cancellation, time, loop lengths and the sizes of values.

// stopCause returns the cause of the run's context if the run has been told to stop, and otherwise nil.
func (f *frame) stopCause() error {
	if f.ctx.Err() == nil {
		return nil
	}
	return context.Cause(f.ctx)
}

func (f *frame) checkTime(at site) error { return f.checkTimeAfter(0, at) }

// checkTimeAfter fails if the run would be out of time after the given wait. It
// never fails while the branch is replaying steps, since those were in time when they first ran.
func (f *frame) checkTimeAfter(wait time.Duration, at site) error {
	if f.time.limit == unbounded || f.budget.prepaid(&f.steps) {
		return nil
	}
	if elapsed := (f.host.ActiveTime() + wait).Milliseconds(); elapsed >= f.time.limit {
		return f.budgetExceeded(&f.time, elapsed, at)
	}
	return nil
}

// watchForInterrupt sets r.interrupt when the run is cancelled or out of time, until stop is called.
func (r *run) watchForInterrupt() (stop func()) {
	set := func() { r.interrupt.Store(true) }
	// A Duration holds little more than 2^43 milliseconds.
	limit := time.Duration(min(r.time.limit, 1<<43)) * time.Millisecond
	timer := time.AfterFunc(limit-r.host.ActiveTime(), set)
	stopWatchingContext := context.AfterFunc(r.ctx, set)
	return func() {
		timer.Stop()
		stopWatchingContext()
	}
}

// checkInterrupt is the cheap form of checkStop. Expressions cost no steps, so
// without it a long one could keep running after the run was cancelled or out of time.
func (f *frame) checkInterrupt(at *site) error {
	if !f.interrupt.Load() {
		return nil
	}
	return f.checkStop(*at)
}

// checkStop fails if the run is cancelled or out of time.
func (f *frame) checkStop(at site) error {
	if err := f.stopCause(); err != nil {
		return err
	}
	return f.checkTime(at)
}

// step checks that the run may continue, and charges one step. Each statement begins with it.
func (f *frame) step(at site) error {
	if err := f.checkStop(at); err != nil {
		return err
	}
	return f.charge(&f.steps, at)
}

// checkCount limits the iterations of one loop, and the elements that one expression examines.
func (f *frame) checkCount(n int, what string) error {
	if n > f.Limits.LoopIterations {
		return diag.Errorf(errcode.LoopIterationLimitExceeded, "%s goes past the limit of %d", what, f.Limits.LoopIterations).
			Hintf("raise it with --max-loop-iterations")
	}
	return f.stopCause()
}

func checkSize(size int) error {
	if size > value.MaxValueSize {
		return diag.Errorf(errcode.ValueSizeLimitExceeded, "this value would be larger than the limit of %d MiB", value.MaxValueSize>>20).
			Hintf("look for a text or a list that doubles; leave large data in a file, and pass its name")
	}
	return nil
}

// checkBounds returns a container that has just been built, or an error if it is too large or too deeply nested.
func checkBounds(v value.Value) (value.Value, error) {
	if value.Depth(v) > value.MaxValueDepth {
		return nil, diag.Errorf(errcode.ValueSizeLimitExceeded, "this value would be nested more than %d levels deep", value.MaxValueDepth).
			Hintf("keep the parts in a list")
	}
	return v, checkSize(value.Size(v))
}
