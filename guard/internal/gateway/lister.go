package gateway

import (
	"context"
	"slices"
	"sync"
	"time"

	mcpclient "touba/gate/mcp"
)

// These bound how long a list waits for one server, so that a server that hangs does not hold up the others.
const (
	listTimeout = 15 * time.Second
	// retryTimeout applies instead if the server's last listing failed.
	retryTimeout = time.Second
)

// An entry is a server and what it offers.
type entry struct {
	name string
	*mcpclient.Offer
	// late means that the server has not answered in time, so the offer is the last known one.
	late bool
}

// A lister fetches one server's definitions, one fetch at a time. A fetch continues after a client has stopped waiting for it.
type lister struct {
	name string

	mu sync.Mutex
	// done is nil unless a fetch is running, and due is its deadline.
	done chan struct{}
	due  time.Time
	// offer is nil if the last fetch failed.
	offer  *mcpclient.Offer
	failed bool
}

// catalogue asks all servers for their definitions at once, and returns those that are known.
func (g *Gateway) catalogue(ctx context.Context) []entry {
	entries := make([]entry, len(g.listers))
	var all sync.WaitGroup
	for i, w := range g.listers {
		all.Go(func() {
			done, due := g.fetch(w)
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

func (g *Gateway) fetch(w *lister) (done chan struct{}, due time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done != nil {
		return w.done, w.due
	}
	w.done, w.due = make(chan struct{}), time.Now().Add(listTimeout)
	if w.failed {
		w.due = time.Now().Add(retryTimeout)
	}
	go func() {
		offer, err := g.Gate.Survey(g.lifetime, w.name)
		if err != nil {
			g.report(g.lifetime, err)
		} else if changes := offer.Changes(); changes != nil {
			g.report(g.lifetime, changes)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		close(w.done)
		w.done, w.offer, w.failed = nil, offer, err != nil
	}()
	return w.done, w.due
}
