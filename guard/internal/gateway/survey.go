package gateway

import (
	"context"
	"slices"
	"sync"
	"time"

	mcpclient "touba/gate/mcp"
)

// How long a list waits for one server, so that a server that hangs keeps no client from the others.
const (
	listTime = 15 * time.Second
	// retryTime takes its place for a server whose last survey failed.
	retryTime = time.Second
)

// An entry is a server and what it offers.
type entry struct {
	name string
	*mcpclient.Offer
	// late says that the server has not answered yet, and that the offer is the one that it is pinned to.
	late bool
}

// A watch keeps one survey of a server under way at a time, which goes on when a list stops waiting for it.
type watch struct {
	name string

	mu sync.Mutex
	// done is nil unless a survey is under way, and due is when that is late.
	done chan struct{}
	due  time.Time
	// offer is nil if the last survey failed.
	offer  *mcpclient.Offer
	failed bool
}

// catalogue returns the servers that are known to offer something.
func (g *Gateway) catalogue(ctx context.Context) []entry {
	entries := make([]entry, len(g.watches))
	var all sync.WaitGroup
	for i, w := range g.watches {
		all.Go(func() {
			done, due := g.survey(w)
			late := true
			select {
			case <-done:
				late = false
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
			}
			w.mu.Lock()
			defer w.mu.Unlock()
			entries[i] = entry{w.name, w.offer, late}
		})
	}
	all.Wait()
	return slices.DeleteFunc(entries, func(e entry) bool { return e.Offer == nil })
}

func (g *Gateway) survey(w *watch) (done chan struct{}, due time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done != nil {
		return w.done, w.due
	}
	w.done, w.due = make(chan struct{}), time.Now().Add(listTime)
	if w.failed {
		w.due = time.Now().Add(retryTime)
	}
	go func() {
		offer, err := g.Gate.Survey(g.life, w.name)
		if err != nil {
			g.report(g.life, err)
		} else if changes := offer.Changes(); changes != nil {
			g.report(g.life, changes)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		close(w.done)
		w.done, w.offer, w.failed = nil, offer, err != nil
	}()
	return w.done, w.due
}
