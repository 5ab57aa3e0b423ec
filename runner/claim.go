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

// errClaimed says that a living process has the run.
var errClaimed = errors.New("another process has the run")

// A claim is the right to write one run's trace: a locked file, named after
// the run. The kernel drops the lock when its process dies, so a run is never
// taken for alive when it is not. Other processes write to the file to ask the run to stop.
type claim struct{ file *os.File }

func claimsDir(l *manifest.Layout) string { return filepath.Join(l.State(), "active") }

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

// awaitClaim outwaits a process that has the claim only to look at the run.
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

// A request is the size of the claim's file, since setting that needs no free space.
var requestSizes = map[*stopRequest]int64{cancelCommand: 1, projectSwitch: 2}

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

// askToStop leaves a request for the process that has the run, if one does.
func askToStop(l *manifest.Layout, id string, request *stopRequest) error {
	err := os.Truncate(filepath.Join(claimsDir(l), id), requestSizes[request])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return admit.StateUnavailable(err)
	}
	return nil
}
