package runner

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"touba/gate/admit"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/manifest"
)

// errClaimed means that a live process holds the claim on the run.
var errClaimed = errors.New("another process has the run")

// A claim is the exclusive right to write one run's trace. It is a lock on a file
// that is named after the run. The kernel releases the lock when its process dies,
// so a dead run is never mistaken for a live one.
//
// The file also carries requests to stop. Another process sets the file's size to
// a value from requestSizes, and the holder polls it. Unlike writing data, that
// needs no free space, so a run can be cancelled even when the disk is full.
type claim struct{ file *os.File }

func claimsDir(l *manifest.Layout) string { return filepath.Join(l.State(), "active") }

// claimRun takes the claim on a run, or returns errClaimed.
func claimRun(l *manifest.Layout, id string) (*claim, error) {
	if err := os.Mkdir(claimsDir(l), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	f, err := files.Lock(filepath.Join(claimsDir(l), id), os.O_RDWR|os.O_CREATE, files.Exclusive|files.NoWait)
	if errors.Is(err, files.ErrLocked) {
		return nil, errClaimed
	}
	if err != nil {
		return nil, err
	}
	return &claim{f}, nil
}

// awaitClaim is like claimRun but retries briefly, since a reader such as `touba runs` may hold the claim for a moment.
func awaitClaim(l *manifest.Layout, id string) (*claim, error) {
	for range 20 {
		c, err := claimRun(l, id)
		if err == nil {
			return c, nil
		}
		if !errors.Is(err, errClaimed) {
			return nil, admit.StateUnavailable(err)
		}
		time.Sleep(pollInterval)
	}
	return nil, diag.Errorf(errcode.HumanApprovalCheckpointBusy, "another process has %s", id).Hintf("wait until it pauses or ends; `touba runs` shows its state")
}

func (c *claim) release() {
	os.Remove(c.file.Name())
	c.file.Close()
}

// requestSizes holds the size of a claim's file that stands for each request to stop.
var requestSizes = map[*stopRequest]int64{cancelCommand: 1, projectSwitch: 2}

// request returns the request to stop that another process has left, or nil.
func (c *claim) request() *stopRequest {
	if info, err := c.file.Stat(); err == nil {
		for request, size := range requestSizes {
			if size == info.Size() {
				return request
			}
		}
	}
	return nil
}

// askToStop leaves a request for the process that holds a run's claim. It does nothing if none does.
func askToStop(l *manifest.Layout, id string, request *stopRequest) error {
	err := os.Truncate(filepath.Join(claimsDir(l), id), requestSizes[request])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return admit.StateUnavailable(err)
	}
	return nil
}
