package bench

import (
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"touba/internal/testbin"
	"touba/trace"
)

const (
	stubbornManifest = `{"manifest_version": "touba-manifest-v1", "bindings": {"tool:main/Stay": {"handler": {"kind": "process", "command": "handlers/stubborn"},
		"grants": ["process", "filesystem_write"], "sandbox": {"write_paths": ["out"]}}}}`
	stubbornProgram = "module main\n\ntool Stay\n    gives Int\n    requires process, filesystem_write\n"
)

// BenchmarkSandboxStop measures how long a handler and its descendants keep running after each way to
// stop a run. They share a file lock, which is released when the last of them exits.
func BenchmarkSandboxStop(b *testing.B) {
	const timeout = 500 * time.Millisecond
	r := newNoopFixture(b)
	r.write("src/main.tb", stubbornProgram)
	r.write("touba.manifest.json", stubbornManifest)
	r.run(exec.Command("gcc", "-o", r.dir+"/handlers/stubborn", testbin.Root()+"/bench/sandboxdata/stubborn.c"), "")

	var worst time.Duration
	// A stop function returns the time from which the delay is measured.
	way := func(status int, stop func(*exec.Cmd) time.Time, flags ...string) func() time.Duration {
		return func() time.Duration {
			held, err := os.Open(r.write("out/held", ""))
			r.check(err)
			defer held.Close()
			run := exec.Command(r.touba, append([]string{"-C", r.dir, "run", "--unlocked", "--entry", "Stay"}, flags...)...)
			r.check(run.Start())
			for start := time.Now(); ; time.Sleep(time.Millisecond) {
				if info, err := held.Stat(); err == nil && info.Size() > 0 {
					break
				}
				if time.Since(start) > 10*time.Second {
					b.Fatal("the handler did not start")
				}
			}
			gone := make(chan time.Time)
			go func() {
				for syscall.Flock(int(held.Fd()), syscall.LOCK_EX) == syscall.EINTR { //nolint:errorlint,revive // It is a bare Errno.
				}
				gone <- time.Now()
			}()
			from := stop(run)
			took := (<-gone).Sub(from)
			if err := run.Wait(); run.ProcessState.ExitCode() != status || took < 0 {
				b.Fatalf("the run ends with %v, after %v", err, took)
			}
			r.run(exec.Command(r.touba, "kill-switch", "off"), "")
			worst = max(worst, took)
			return took
		}
	}
	signal := func(s os.Signal) func(*exec.Cmd) time.Time {
		return func(run *exec.Cmd) time.Time {
			from := time.Now()
			r.check(run.Process.Signal(s))
			return from
		}
	}
	command := func(args ...string) func(*exec.Cmd) time.Time {
		return func(*exec.Cmd) time.Time {
			from := time.Now()
			r.run(exec.Command(r.touba, args...), "")
			return from
		}
	}
	deadline := func(*exec.Cmd) time.Time {
		var listed struct{ Runs []trace.Run }
		out, err := exec.Command(r.touba, "-C", r.dir, "runs", "--limit", "1", "--json").Output()
		r.check(err)
		r.check(json.Unmarshal(out, &listed))
		return listed.Runs[0].StartedAt.Add(timeout)
	}
	r.compare(15, map[string]func() time.Duration{
		"SIGINT":      way(5, signal(os.Interrupt)),
		"SIGTERM":     way(5, signal(syscall.SIGTERM)),
		"SIGKILL":     way(-1, signal(os.Kill)),
		"cancel":      way(5, command("cancel", "last")),
		"kill-switch": way(5, command("kill-switch", "on")),
		"timeout":     way(5, deadline, "--timeout", timeout.String()),
	})
	r.target("worst-ms", worst.Seconds()*1000, worst <= 200*time.Millisecond, "at most 200")
}
