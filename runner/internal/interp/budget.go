package interp

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
	"touba/trace"
	"touba/trace/event"
)

// A meter counts one budget for the whole run, across callees, parallel branches and resumes.
type meter struct {
	budget air.Budget
	code   diag.Code
	limit  int64
	count  atomic.Int64
	// index is the meter's place in a usage.
	index int
}

func (m *meter) usage(consumed int64) event.Budget {
	return event.Budget{Kind: m.budget, Count: &event.Count{Limit: m.limit, Consumed: consumed}}
}

const unbounded = math.MaxInt64

type meters struct{ time, steps, toolCalls, agentInvocations, providerCalls meter }

// A usage holds a count for each meter but time, in the order of [meters.counted].
type usage [4]int64

func (ms *meters) counted() []*meter {
	return []*meter{&ms.steps, &ms.toolCalls, &ms.agentInvocations, &ms.providerCalls}
}

// set starts each meter at what the journal's strands have used.
func (ms *meters) set(limits air.Limits, journal trace.Journal) {
	set := func(m *meter, budget air.Budget, code diag.Code) {
		m.budget, m.code, m.limit = budget, code, unbounded
		if limit, ok := limits[budget]; ok {
			m.limit = limit
		}
	}
	set(&ms.time, air.MaxRunMS, errcode.RunTimeBudgetExceeded)
	set(&ms.steps, air.MaxSteps, errcode.StepBudgetExceeded)
	set(&ms.toolCalls, air.MaxToolCalls, errcode.ToolCallBudgetExceeded)
	set(&ms.agentInvocations, air.MaxAgentInvocations, errcode.AgentInvocationBudgetExceeded)
	set(&ms.providerCalls, air.MaxProviderCalls, errcode.AgentDecisionProviderBudgetExceeded)
	for i, m := range ms.counted() {
		m.index = i
	}
	for key := range journal {
		if strings.HasPrefix(key, strandKey) {
			for i, n := range recall[account](journal, key).Paid {
				ms.counted()[i].count.Add(n)
			}
		}
	}
}

func (ms *meters) used() map[air.Budget]int64 {
	used := map[air.Budget]int64{}
	for _, m := range ms.counted() {
		used[m.budget] = m.count.Load()
	}
	return used
}

// A strand is the entry or one parallel branch: work that is done in one fixed order.
//
// Which of two branches gets a budget's last unit depends on time. So the journal
// keeps what each strand has paid, and a replay gives each those units back.
type strand struct {
	key         string
	used        usage
	saved, kept account
}

// An account is a strand in the journal.
type account struct {
	Paid usage `json:"paid"`
	// Denied marks the meters that refused the strand its next unit.
	Denied [len(usage{})]bool `json:"denied,omitzero"`
}

const strandKey = "strand:"

func (r *run) newStrand(path string) *strand {
	earlier := recall[account](r.Journal, strandKey+path)
	return &strand{key: strandKey + path, saved: earlier, kept: earlier}
}

// saveStrand comes before all that reaches the outside, and so before anything that depends on a charge is durable.
func (f *frame) saveStrand() {
	if s := f.strand; s.kept != s.saved {
		s.saved = s.kept
		f.host.Remember(s.key, s.kept)
	}
}

// replaying reports whether the strand has yet to reach the step at which it was saved.
func (f *frame) replaying() bool {
	return f.strand.used[f.steps.index] < f.strand.kept.Paid[f.steps.index]
}

// recall returns an entry that [Host.Remember] was given, or zero.
func recall[T any](journal trace.Journal, key string) (entry T) {
	if data, found := journal[key]; found {
		_ = json.Unmarshal(data, &entry) // The host has checked the journal.
	}
	return entry
}

// charge takes one unit, unless that would pass the limit.
func (f *frame) charge(m *meter, at site) error {
	used, account := &f.strand.used[m.index], &f.strand.kept
	if *used < account.Paid[m.index] {
		*used++
		return nil
	}
	for {
		count := m.count.Load()
		if count >= m.limit || account.Denied[m.index] {
			account.Denied[m.index] = true
			return f.exceeded(m, count, at)
		}
		if !m.count.CompareAndSwap(count, count+1) {
			continue
		}
		*used++
		account.Paid[m.index]++
		if m != &f.steps && m.limit != unbounded {
			f.host.Record(trace.NewEvent(at.traced(), event.BudgetConsumed.With(m.usage(count+1))))
		}
		return nil
	}
}

func (f *frame) exceeded(m *meter, count int64, at site) error {
	f.record(at, f.pathTo(at.node), event.BudgetLimitExceeded.With(m.usage(count)))
	return diag.Errorf(m.code, "the run has used up its %s of %d", m.budget, m.limit).
		Hintf("the smallest of the source's `limits run`, the manifest's \"run_limits\" and the command line's limit applies")
}

// stopped returns the cause if the run has been told to stop.
func (f *frame) stopped() error {
	if f.ctx.Err() == nil {
		return nil
	}
	return context.Cause(f.ctx)
}

func (f *frame) checkTime(at site) error { return f.checkTimeAfter(0, at) }

func (f *frame) checkTimeAfter(wait time.Duration, at site) error {
	if f.time.limit == unbounded || f.replaying() {
		return nil
	}
	if elapsed := (f.host.ActiveTime() + wait).Milliseconds(); elapsed >= f.time.limit {
		return f.exceeded(&f.time, elapsed, at)
	}
	return nil
}

// setAlarm arranges for the alarm to be set, until the function that it returns is called.
func (r *run) setAlarm() (cancel func()) {
	ring := func() { r.alarm.Store(true) }
	// A Duration holds little more than 2^43 milliseconds.
	limit := time.Duration(min(r.time.limit, 1<<43)) * time.Millisecond
	timer, unwatch := time.AfterFunc(limit-r.host.ActiveTime(), ring), context.AfterFunc(r.ctx, ring)
	return func() {
		timer.Stop()
		unwatch()
	}
}

// interrupted ends an expression, which costs no steps, when the run must end.
func (f *frame) interrupted(at *site) error {
	if !f.alarm.Load() {
		return nil
	}
	return f.checkStop(*at)
}

func (f *frame) checkStop(at site) error {
	if err := f.stopped(); err != nil {
		return err
	}
	return f.checkTime(at)
}

// step is what each statement does first.
func (f *frame) step(at site) error {
	if err := f.checkStop(at); err != nil {
		return err
	}
	return f.charge(&f.steps, at)
}

// checkCount bounds the passes of one loop, and the elements that one expression examines.
func (f *frame) checkCount(n int, what string) error {
	if n > f.Limits.LoopIterations {
		return diag.Errorf(errcode.LoopIterationLimitExceeded, "%s goes past the limit of %d", what, f.Limits.LoopIterations).
			Hintf("raise it with --max-loop-iterations")
	}
	return f.stopped()
}

func checkSize(size int) error {
	if size > value.MaxValueSize {
		return diag.Errorf(errcode.ValueSizeLimitExceeded, "this value would be larger than the limit of %d MiB", value.MaxValueSize>>20).
			Hintf("look for a text or a list that doubles; leave large data in a file, and pass its name")
	}
	return nil
}

// bounded returns a container that has just been built, unless it is too large or too deep.
func bounded(v value.Value) (value.Value, error) {
	if value.Depth(v) > value.MaxValueDepth {
		return nil, diag.Errorf(errcode.ValueSizeLimitExceeded, "this value would be nested more than %d levels deep", value.MaxValueDepth).
			Hintf("keep the parts in a list")
	}
	return v, checkSize(value.Size(v))
}
