package guard

import "time"

// maxIdleFamilies bounds the cache of idle families, however many sessions clients open.
const maxIdleFamilies = 2048

// acquire returns a root's family and the current policy. Both stay usable until release is called.
func (g *Guard) acquire(root string) (*family, *rules, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rules == nil {
		return nil, nil, errClosed()
	}
	f := g.families[root]
	if f == nil {
		f = &family{root: root, runID: runID(root)}
		g.families[root] = f
	} else if f.holders == 0 {
		g.unused.Remove(f.idleEntry)
	}
	f.holders++
	g.rules.users.Add(1)
	return f, g.rules, nil
}

func (g *Guard) release(f *family, r *rules) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r.users.Done()
	f.holders--
	if f.holders == 0 {
		f.idleEntry, f.idleSince = g.unused.PushBack(f), time.Now()
		g.evict()
	}
}

// isCurrent reports whether no reload has replaced the rules. A closing guard lets its operations finish.
func (g *Guard) isCurrent(r *rules) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.rules == r || g.rules == nil
}

// evict drops the families that have been idle for too long. This loses nothing, since the store has all their state.
func (g *Guard) evict() {
	for first := g.unused.Front(); first != nil; first = g.unused.Front() {
		f := first.Value.(*family)
		if g.unused.Len() <= maxIdleFamilies && time.Since(f.idleSince) < g.options.idle {
			return
		}
		g.unused.Remove(first)
		delete(g.families, f.root)
	}
}

// sweep evicts on a timer, for a guard that gets no requests.
func (g *Guard) sweep() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rules != nil {
		g.evict()
		g.sweeper.Reset(g.options.idle / 2)
	}
}
