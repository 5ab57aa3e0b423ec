package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// pauseTimeout bounds the wait for all threads of a sandbox to stop.
const pauseTimeout = 10 * time.Second

// Pause stops every thread in the sandbox until resume is called. When it returns,
// no system call of the sandbox that could change a file is in progress.
//
// It attaches to each thread with ptrace, because SIGSTOP would not hold: a process
// can arrange for a timer to send it SIGCONT. The kernel ends a trace when the
// tracing thread exits, so one thread is set aside to hold the pause.
func (p *Process) Pause() (resume func(), err error) {
	b, ok := p.backend.(*bwrapBackend)
	if !ok || b.watchdog == nil {
		return nil, errors.New("the sandbox's processes cannot be listed")
	}
	paused, resumed := make(chan error), make(chan struct{})
	var tracerID int
	onDisposableThread(func() {
		tracerID = unix.Gettid()
		t := new(tracer)
		err := t.stopAll(b.watchdog.proc, p.done)
		paused <- err
		if err != nil {
			return
		}
		select {
		case <-resumed:
		case <-p.cancelled:
			// A sandbox cannot end while it is traced. Its threads are killed first, so that none runs again.
			for _, id := range t.attached {
				_ = unix.Kill(id, unix.SIGKILL) // It may be dead already.
			}
		}
	})
	err = <-paused
	resume = sync.OnceFunc(func() {
		close(resumed)
		// A thread can have only one tracer, so the next pause needs this one to be gone.
		for unix.Tgkill(os.Getpid(), tracerID, 0) == nil {
			time.Sleep(50 * time.Microsecond)
		}
	})
	if err != nil {
		resume()
		return nil, err
	}
	return resume, nil
}

// onDisposableThread runs f in the background, on a thread that exits when f returns.
func onDisposableThread(f func()) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			f()
			return
		}
		// Go never ends the main thread. It stays occupied here until f has another.
		defer runtime.UnlockOSThread()
		started := make(chan struct{})
		onDisposableThread(func() {
			close(started)
			f()
		})
		<-started
	}()
}

// A tracer holds the threads of one sandbox.
type tracer struct {
	// attached holds the host's ids of the traced threads, as of the last pass.
	attached []int
}

// stopAll attaches to threads until the sandbox's own /proc lists none that can run.
// One pass is not enough, because a thread may start another before it stops.
func (t *tracer) stopAll(proc *os.File, ended chan struct{}) error {
	cause := errors.New("some of them keep running")
	quietPasses := 0
	for deadline := time.Now().Add(pauseTimeout); time.Now().Before(deadline); {
		if closed(ended) {
			return nil
		}
		quiet, err := t.pass(proc)
		if err != nil {
			cause = err
		}
		if !quiet {
			quietPasses = 0
			time.Sleep(time.Millisecond)
			continue
		}
		// A listing can miss a process that is created while process ids wrap around, so it is made twice.
		quietPasses++
		if quietPasses == 2 {
			return nil
		}
	}
	return fmt.Errorf("cannot pause the sandbox's processes: %w", cause)
}

// pass stops the threads that it finds, and reports whether all are stopped.
func (t *tracer) pass(proc *os.File) (quiet bool, err error) {
	// The descriptor is closed when the sandbox ends, and Control keeps it open meanwhile.
	conn, err := proc.SyscallConn()
	if err != nil {
		return false, err
	}
	closedErr := conn.Control(func(fd uintptr) {
		inside := fmt.Sprint("/proc/self/fd/", fd)
		var stopped map[string]int64
		stopped, err = t.stopNamespace(inside + "/1/ns/pid")
		quiet = err == nil && allStopped(inside, stopped)
	})
	return quiet, errors.Join(err, closedErr)
}

// stopNamespace attaches to every thread of a process namespace. It counts the
// stopped threads of each process, by the process's id within the namespace.
func (t *tracer) stopNamespace(link string) (stopped map[string]int64, err error) {
	namespace, err := os.Readlink(link)
	if err != nil {
		return nil, err
	}
	processes, _ := filepath.Glob("/proc/[1-9]*")
	stopped = map[string]int64{}
	t.attached = nil
	for _, process := range processes {
		if own, _ := os.Readlink(process + "/ns/pid"); own != namespace {
			continue
		}
		threads, _ := filepath.Glob(process + "/task/*")
		for _, thread := range threads {
			status, _ := os.ReadFile(thread + "/status")
			// The last of these ids is the one within the sandbox. Process 1 is bubblewrap's, and only reaps.
			ids := statusFields(status, "NStgid")
			if len(ids) == 0 || ids[len(ids)-1] == "1" {
				continue
			}
			isStopped, failure := t.stop(thread, status)
			if failure != nil {
				err = failure
			}
			if isStopped {
				stopped[ids[len(ids)-1]]++
			}
		}
	}
	return stopped, err
}

// stop asks a thread to stop, and reports whether its status shows that it can no longer act.
func (t *tracer) stop(thread string, status []byte) (bool, error) {
	state := strings.Join(statusFields(status, "State"), " ")
	if strings.HasPrefix(state, "Z") {
		return true, nil
	}
	id, _ := strconv.Atoi(filepath.Base(thread))
	if field(status, "TracerPid") != int64(unix.Gettid()) {
		if err := unix.PtraceSeize(id); err != nil {
			return false, fmt.Errorf("ptrace: %w", err)
		}
		return false, unix.PtraceInterrupt(id)
	}
	t.attached = append(t.attached, id)
	if strings.HasPrefix(state, "t") {
		return true, nil
	}
	// The parent of a vfork waits in the kernel for its child, which is stopped. It would stop before it ran again.
	call, _ := os.ReadFile(thread + "/syscall")
	callNumber, _, _ := bytes.Cut(call, []byte(" "))
	const vforkOnAMD64 = 58
	isFork := number(callNumber) == unix.SYS_CLONE || runtime.GOARCH == "amd64" && number(callNumber) == vforkOnAMD64
	return isFork, nil
}

// allStopped compares the stopped threads with those that the sandbox's /proc lists.
func allStopped(proc string, stopped map[string]int64) bool {
	entries, err := os.ReadDir(proc)
	for _, entry := range entries {
		pid := entry.Name()
		if number([]byte(pid)) <= 1 {
			continue
		}
		status, _ := os.ReadFile(filepath.Join(proc, pid, "status"))
		if stopped[pid] == 0 || stopped[pid] != field(status, "Threads") {
			return false
		}
	}
	return err == nil
}

// statusFields returns the words of one line of a status file.
func statusFields(status []byte, name string) []string {
	_, rest, _ := bytes.Cut(status, []byte("\n"+name+":"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return strings.Fields(string(line))
}
