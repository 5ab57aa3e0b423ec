package gate

import (
	"context"
	"math"
	"slices"

	"golang.org/x/sync/semaphore"

	"touba/internal/files"
	"touba/manifest"
)

// allRequests is the weight of a request that no other may run beside.
const allRequests = math.MaxInt32

// takeTurn keeps an agent from moving a link with one request while another
// is between its decision and its answer. A request whose contract depends on
// its arguments runs alone on every server that can write where it can reach.
// All other requests run side by side.
func (f *forwarding) takeTurn(ctx context.Context) (end func(), err error) {
	var releases []func()
	end = func() {
		for _, release := range releases {
			release()
		}
	}
	reach := f.Manifest.Reach(f.Tool.Ref)
	overlaps := func(written string) bool {
		written, _ = follow(written)
		return slices.ContainsFunc(reach, func(path string) bool {
			path, _ = follow(path)
			return files.Within(path, written) || files.Within(written, path)
		})
	}
	// Every request takes its turns in one order, so no two wait for each other.
	for _, name := range f.Manifest.ServerNames() {
		var weight int64
		switch written := f.Manifest.WritePaths(manifest.ServerRef(name)); {
		case f.DependsOnArguments && slices.ContainsFunc(written, overlaps):
			weight = allRequests
		case name == f.Server && len(written) > 0:
			weight = 1
		default:
			continue
		}
		known, _ := f.writers.LoadOrStore(name, semaphore.NewWeighted(allRequests))
		turn := known.(*semaphore.Weighted)
		if turn.Acquire(ctx, weight) != nil {
			end()
			return nil, context.Cause(ctx)
		}
		releases = append(releases, func() { turn.Release(weight) })
	}
	return end, nil
}
