package launch

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of every orphan below it, so that a descendant cannot escape
// by a new session or a double fork. It returns the attributes with which to start the command.
func adoptOrphans() (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// endChildren kills this process's children, and those that it then inherits, until there are none.
func endChildren(int) {
	for {
		if _, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); errors.Is(err, unix.ECHILD) {
			return
		}
		// A child's id is not reused until it has been waited for, so the signal cannot hit another process.
		var killed []int
		for _, pid := range children() {
			if unix.Kill(pid, unix.SIGKILL) == nil {
				killed = append(killed, pid)
			}
		}
		for _, pid := range killed {
			_, _ = unix.Wait4(pid, nil, 0, nil)
		}
		if pid, _ := unix.Wait4(-1, nil, unix.WNOHANG, nil); pid == 0 && len(killed) == 0 {
			return // The remaining children run as another user, and cannot be killed.
		}
	}
}

func children() (pids []int) {
	self := strconv.Itoa(os.Getpid())
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path)
		// After the name in brackets come the state and the parent's id.
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil && len(fields) > 1 && string(fields[1]) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}
