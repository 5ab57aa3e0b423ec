package sandbox_test

import (
	"bufio"
	"io"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"touba/sandbox"
)

// restless prints without end from a thread and from short-lived children. A timer would wake it from SIGSTOP.
const restless = `
import ctypes, os, signal, struct, subprocess, sys, threading, time
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
assert libc.timer_create(1, struct.pack("Pii", 0, signal.SIGCONT, 0) + bytes(64), ctypes.byref(timer)) == 0
assert libc.timer_settime(timer, 0, struct.pack("4l", 0, 10**6, 0, 10**6), None) == 0
def chatter():
    while True:
        os.write(1, b"thread\n")
        time.sleep(0.001)
threading.Thread(target=chatter).start()
while True:
    subprocess.run(["/bin/echo", "child"])
`

func TestPauseHoldsEveryThread(t *testing.T) {
	_, policy := direct(t, restless)
	policy.Process = true
	p, err := sandbox.Start(t.Context(), policy, sandbox.Call{MaxOutput: 1 << 12})
	must(t, err)
	defer p.Stdin.Close()
	defer p.Stdout.Close()
	unread := func() int {
		n, err := unix.IoctlGetInt(int(p.Stdout.(*os.File).Fd()), unix.TIOCINQ)
		must(t, err)
		return n
	}
	for range 20 {
		for lines := bufio.NewScanner(p.Stdout); lines.Text() != "child"; {
			if !lines.Scan() {
				result, err := p.Wait()
				t.Fatalf("the process ended: %v, %s", err, result.Stderr)
			}
		}
		resume, err := p.Pause()
		must(t, err)
		_, err = io.CopyN(io.Discard, p.Stdout, int64(unread()))
		must(t, err)
		time.Sleep(20 * time.Millisecond)
		if n := unread(); n > 0 {
			t.Fatalf("the paused process wrote %d bytes", n)
		}
		resume()
	}

	// A paused process can be ended, and one that has ended needs no pause.
	resume, err := p.Pause()
	must(t, err)
	p.Stop()
	resume()
	resume, err = p.Pause()
	must(t, err)
	resume()
}
