package guard

import "time"

// mostUnused bounds the idle families in memory, however many sessions clients open.
const mostUnused = 2048

// hold returns a root's family and the policy in force, and keeps both until letGo.
func (g *Guard) hold(root string) (*family, *rules, error) {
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
		g.unused.Remove(f.place)
	}
	f.holders++
	g.rules.users.Add(1)
	return f, g.rules, nil
}

func (g *Guard) letGo(f *family, r *rules) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r.users.Done()
	if f.holders--; f.holders == 0 {
		f.place, f.idleSince = g.unused.PushBack(f), time.Now()
		g.evict()
	}
}

func (g *Guard) inForce(r *rules) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.rules == r || g.rules == nil
}

// evict loses nothing, since all that a family holds is in the store.
func (g *Guard) evict() {
	for first := g.unused.Front(); first != nil; first = g.unused.Front() {
		f := first.Value.(*family)
		if g.unused.Len() <= mostUnused && time.Since(f.idleSince) < g.options.idle {
			return
		}
		g.unused.Remove(first)
		delete(g.families, f.root)
	}
}

func (g *Guard) sweep() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rules != nil {
		g.evict()
		g.sweeper.Reset(g.options.idle / 2)
	}
}
