package mcp

import (
	"context"
	"math"
	"slices"

	"golang.org/x/sync/semaphore"

	"touba/internal/files"
	"touba/manifest"
)

// exclusive is the weight of the exclusive lock. A semaphore is used because a wait for it can be cancelled.
const exclusive = math.MaxInt32

// LockWriters keeps an agent from moving a link with one request while another is
// between its decision and its answer. Each server that can write has a read-write
// lock. A request whose decision depends on its arguments takes the exclusive lock of
// every server that can write where the request can reach. Any other request takes
// the shared lock of its own server, so those run side by side.
func (p *Pool) LockWriters(ctx context.Context, r *Request, dependsOnArguments bool) (unlock func(), err error) {
	var releases []func()
	unlock = func() {
		for _, release := range releases {
			release()
		}
	}
	reach := r.manifest.GrantedPaths(r.ref)
	overlaps := func(written string) bool {
		written, _ = follow(written)
		return slices.ContainsFunc(reach, func(path string) bool {
			path, _ = follow(path)
			return files.Within(path, written) || files.Within(written, path)
		})
	}
	// Every request takes the locks in the same order, so no two wait for each other.
	for _, name := range r.manifest.ServerNames() {
		var weight int64
		written := r.manifest.WritePaths(manifest.ServerRef(name))
		switch {
		case dependsOnArguments && slices.ContainsFunc(written, overlaps):
			weight = exclusive
		case name == r.server && len(written) > 0:
			weight = 1
		default:
			continue
		}
		known, _ := p.writers.LoadOrStore(name, semaphore.NewWeighted(exclusive))
		lock := known.(*semaphore.Weighted)
		if lock.Acquire(ctx, weight) != nil {
			unlock()
			return nil, context.Cause(ctx)
		}
		releases = append(releases, func() { lock.Release(weight) })
	}
	return unlock, nil
}
