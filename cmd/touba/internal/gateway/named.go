package gateway

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// named starts the id of a trajectory that [Options.Trajectory] names.
const named = "mcp:named:"

// Join takes a share in the named trajectory, by a lock on a file in dir that
// the kernel drops when the process dies. If no other gateway has a share,
// nobody will report the calls that are still open, so they end as indeterminate.
func (g *Gateway) Join(ctx context.Context, dir string) (share io.Closer, err error) {
	trajectory := g.Guard.Trajectory(named + g.Trajectory)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, trajectory.RunID()), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		if failure := trajectory.EndTurn(ctx); failure != nil {
			g.report(ctx, failure) // Each call meets it again, and is refused.
		}
	}
	if err == nil || errors.Is(err, syscall.EWOULDBLOCK) {
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_SH)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
