package guard

// Status describes a running guard.
type Status struct {
	// Observe and AcceptNarrowing are the guard's [Options].
	Observe, AcceptNarrowing bool
	// InMemory counts the root trajectories that are cached.
	InMemory int
}

// Status returns the guard's present status.
func (g *Guard) Status() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	return Status{Observe: g.options.Observe, AcceptNarrowing: g.options.AcceptNarrowing, InMemory: len(g.families)}
}

// Check returns an error if the guard cannot decide, because it is closed or its store is unusable.
func (g *Guard) Check() error {
	if g.Config() == nil {
		return errClosed()
	}
	return g.store.Check()
}
