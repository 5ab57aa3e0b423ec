package interp

import (
	"cmp"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/opcode"
	"touba/internal/value"
)

// mostBranches bounds the extra branches that run at once in a whole run,
// however `parallel` nests. Beyond it, branches take turns.
const mostBranches = 256

// mostArgumentBytes bounds the arguments that one `parallel` computes before it starts.
const mostArgumentBytes = 8 * value.MaxValueSize

// A branch is one call of a `parallel`.
type branch struct {
	args arguments
	gave result
	// seen is what the branch tested or produced, kept apart so that no label depends on timing.
	seen     *mark
	err      error
	messages []Message
}

func (l *linker) parallel(s *air.Stmt, at site) valueAction {
	callee := l.procedures[s.Target]
	var argumentsOf func(*frame) (arguments, error)
	slot := l.seeing(s.Var, func() { argumentsOf = l.arguments(callee, s.Args, false) })
	store := l.store(s.Into)

	return func(f *frame, v value.Value, source *mark) (bool, error) {
		list, ok := v.(*value.List)
		if !ok {
			return false, wrongOperands("parallel", v)
		}
		if n := len(list.Items()); int64(n) > s.MaxItems {
			return false, diag.Errorf(errcode.ParallelItemLimitExceeded, "the list has %d items, and `max_items` is %d", n, s.MaxItems).
				Hintf("raise `max_items`, or shorten the list")
		}
		branches := make([]branch, len(list.Items()))
		size := 0
		f.setMark(slot, source)
		for i, item := range list.Items() {
			f.slots[slot] = item
			args, err := argumentsOf(f)
			if err == nil {
				err = f.stopped()
			}
			if err != nil {
				return false, err
			}
			// What the branches share costs nothing, and what is computed for each must not grow without bound.
			for j, arg := range args.values {
				if op := s.Args[j].Value.Op; op != opcode.Local && op != opcode.Field && op != opcode.Literal {
					size += value.Size(arg)
				}
			}
			if size > mostArgumentBytes {
				return false, diag.Errorf(errcode.ValueSizeLimitExceeded, "the arguments of these branches are together larger than %d MiB", mostArgumentBytes>>20).
					Hintf("compute them in the target, which does so one branch at a time")
			}
			branches[i].args = args
		}

		f.runBranches(callee, branches, s.MaxConcurrency, at)
		results, err := f.gather(branches)
		if err == nil {
			v, err = bounded(value.NewList(value.ListOf(callee.Gives), results))
		}
		if err == nil {
			for _, b := range branches {
				source = source.and(b.gave.mark)
			}
			store(f, result{v, source})
		}
		return false, err
	}
}

// A queue hands out the branches of one `parallel`, in order. How many start
// before a failure halts it depends on time, so the journal keeps that number.
type queue struct {
	mu        sync.Mutex
	next, end int
	// started counts the branches that an earlier process is known to have started.
	started int
	halted  bool
}

const haltKey = "halt:"

func branchPath(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

func (f *frame) newQueue(path string, branches int) *queue {
	q := &queue{end: branches}
	if end := recall[int](f.Journal, haltKey+path); end > 0 {
		q.end, q.halted = min(end, branches), true
	}
	for i := 0; i < branches && len(f.Journal) > 0; i++ {
		if f.Journal[strandKey+branchPath(path, i)] != nil {
			q.started = i + 1
		}
	}
	return q
}

func (q *queue) take() (i int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next >= q.end {
		return 0, false
	}
	q.next++
	return q.next - 1, true
}

// halt starts no more branches, and returns how many there are in all.
func (q *queue) halt() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.halted {
		q.end, q.halted = max(q.next, q.started), true
	}
	return q.end
}

// runBranches starts branches in order. After a failure it starts no more, and
// lets those under way finish, since ending a handler halfway leaves its effect unknown.
//
// In a flow-checked program, a failure that may be caught halts nothing. The run could
// complete, and the calls that later branches did not make would tell what this one saw.
func (f *frame) runBranches(callee *procedure, branches []branch, concurrency int64, at site) {
	path := f.pathTo(at.node)
	q := f.newQueue(path, len(branches))
	f.saveStrand()
	var size atomic.Int64
	work := func() {
		for i, ok := q.take(); ok && f.stopped() == nil; i, ok = q.take() {
			b, own := &branches[i], *f
			own.held, own.strand = &b.messages, f.newStrand(branchPath(path, i))
			if f.seen != nil {
				own.seen = new(*f.seen)
			}
			if b.err = own.admit(callee, at, false); b.err == nil {
				b.gave, b.err = own.invoke(callee, b.args, at, branchPath(path, i))
			}
			if b.err == nil {
				b.err = checkSize(int(size.Add(int64(value.Size(b.gave.Value)))))
			}
			if b.err != nil && f.guard != nil {
				b.gave, b.err = result{}, own.failed(b.err, at)
			}
			if own.seen != nil {
				b.seen = own.seen.mark
			}
			own.saveStrand()
			if b.err != nil && !paused(b.err) && !f.outlasts(b.err) && f.stopped() == nil {
				f.host.Remember(haltKey+path, q.halt())
			}
		}
	}

	var workers sync.WaitGroup
	for range min(concurrency, int64(len(branches))) - 1 {
		if f.branches.Add(1) > mostBranches {
			f.branches.Add(-1)
			break
		}
		workers.Go(func() {
			defer f.branches.Add(-1)
			work()
		})
	}
	work()
	workers.Wait()
}

// outlasts reports whether the other branches go on to their ends in spite of one's error.
func (f *frame) outlasts(err error) bool { return f.guarded() && catchable(err) }

// finality ranks errors by how little can follow them: a fallback, then a model's next step, then nothing.
func (f *frame) finality(err error) int {
	switch {
	case err == nil:
		return 0
	case f.guard != nil && catchable(err):
		return 1
	case f.agent != nil && blocked(err) != nil:
		return 2
	}
	return 3
}

func paused(err error) bool {
	_, is := errors.AsType[*Pause](err)
	return is
}

// gather passes on the branches' messages and returns their values, both in
// the order of the list. The error is the first of the most final ones, so that going on
// from one hides no stop or failure of another branch; or else a pause for all that wait.
// That pause comes first if the others outlast the error. So does one for unknown outcomes,
// without the other requests, which the error would have dropped.
func (f *frame) gather(branches []branch) (values []value.Value, err error) {
	values = make([]value.Value, len(branches))
	var waiting *Pause
	for i, b := range branches {
		f.say(b.messages...)
		values[i] = b.gave.Value
		f.see(b.seen)
		if pause, ok := errors.AsType[*Pause](b.err); ok {
			waiting = cmp.Or(waiting, new(Pause))
			waiting.Requests = append(waiting.Requests, pause.Requests...)
			waiting.Unknown = append(waiting.Unknown, pause.Unknown...)
			waiting.overrules = waiting.overrules || pause.overrules
		} else if f.finality(b.err) > f.finality(err) {
			err = b.err
		}
	}
	ends := err != nil && !f.outlasts(err)
	switch {
	case waiting == nil:
	case len(waiting.Unknown) > 0 && (ends || waiting.overrules):
		err = &Pause{Requests: waiting.Unknown, Unknown: waiting.Unknown, overrules: true}
	case !ends:
		err = waiting
	}
	if cause := f.stopped(); cause != nil {
		return nil, cause
	}
	return values, err
}
