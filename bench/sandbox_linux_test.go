package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A cold call through the sandbox package, against bubblewrap alone and srt as a library.
func BenchmarkSandboxCall(b *testing.B) {
	r := newNoopRig(b)
	ms := r.race(150, map[string]func() time.Duration{
		"plain":       func() time.Duration { return r.run(exec.Command(r.handler), noopAnswer) },
		"bubblewrap":  r.bubblewrap(),
		"sandbox":     r.call,
		"srt-library": r.srtLibrary(),
	})
	ratio := ms["sandbox"] / ms["bubblewrap"]
	r.target("sandbox/bubblewrap", ratio, ratio <= 2, "at most 2")
	ratio = ms["sandbox"] / ms["srt-library"]
	r.target("sandbox/srt-library", ratio, ratio <= 0.5, "at most 0.5")
}

// What the gate and the durable trace add to a call: the time that each further
// call adds to a real run, against as many calls of the package in a row.
func BenchmarkSandboxGate(b *testing.B) {
	const calls = 40
	r := newNoopRig(b)
	ms := r.race(25, map[string]func() time.Duration{
		"sandbox": func() (total time.Duration) {
			for range calls {
				total += r.call()
			}
			return total / calls
		},
		"gate": func() time.Duration {
			return (r.run(r.toubaRun(calls+1), fmt.Sprintln(calls+1)) - r.run(r.toubaRun(1), "1\n")) / calls
		},
	})
	added := 100 * (ms["gate"]/ms["sandbox"] - 1)
	r.target("added-%", added, added <= 35, "at most 35")
}

// A whole `touba run` with a lock and one call, against the srt command.
func BenchmarkSandboxWholeRun(b *testing.B) {
	r := newNoopRig(b)
	var peakMiB float64
	ms := r.race(40, map[string]func() time.Duration{
		"srt-command": r.srtCommand(),
		"touba-run": func() time.Duration {
			cmd := r.toubaRun(1)
			took := r.run(cmd, "1\n")
			peakMiB = max(peakMiB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
			return took
		},
	})
	ratio := ms["srt-command"] / ms["touba-run"]
	r.target("srt-command/touba-run", ratio, ratio >= 8, "at least 8")
	r.target("peak-MiB", peakMiB, peakMiB < 80, "under 80")
}

// One run of 10,000 calls: its use in the second tenth of the time, against the last.
func BenchmarkSandboxTenThousandCalls(b *testing.B) {
	r := newNoopRig(b)
	cmd := r.toubaRun(10_000)
	var output bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, &output, &output
	r.check(cmd.Start())
	done := make(chan error)
	go func() { done <- cmd.Wait() }()

	samples := map[string][]float64{}
	for running := true; running; {
		select {
		case err := <-done:
			if running = false; err != nil || output.String() != "10000\n" {
				b.Fatalf("%v: %s", err, &output)
			}
		case <-time.After(100 * time.Millisecond):
			for name, value := range useOfProcess(strconv.Itoa(cmd.Process.Pid)) {
				samples[name] = append(samples[name], value)
			}
		}
	}

	// A sample may fall within a call or between two, so the most of each tenth is compared.
	for name, slack := range map[string]float64{"MiB": 4, "descriptors": 8, "threads": 4, "children": 0, "processes": 4} {
		all := samples[name]
		tenth := len(all) / 10
		early, late := slices.Max(all[tenth:2*tenth]), slices.Max(all[9*tenth:])
		b.ReportMetric(early, name+"-early")
		r.target(name+"-late", late, late <= early+slack, fmt.Sprintf("at most %v above the early %.1f", slack, early))
	}
	b.ReportMetric(0, "ns/op")
}

func useOfProcess(pid string) map[string]float64 {
	status := func(pid, name string) float64 {
		text, _ := os.ReadFile("/proc/" + pid + "/status")
		_, rest, _ := strings.Cut(string(text), "\n"+name+":")
		var value float64
		_, _ = fmt.Sscan(rest, &value) // A process that has ended uses nothing.
		return value
	}
	descriptors, _ := os.ReadDir("/proc/" + pid + "/fd")
	use := map[string]float64{"MiB": status(pid, "VmRSS") / 1024, "threads": status(pid, "Threads"), "descriptors": float64(len(descriptors)), "children": 0}
	others, _ := filepath.Glob("/proc/[0-9]*")
	for _, other := range others {
		// An orphan shows only in the machine's count. The kernel's threads, and zombies that wait for its init, have no memory.
		if status(filepath.Base(other), "VmRSS") > 0 {
			use["processes"]++
		}
		if strconv.Itoa(int(status(filepath.Base(other), "PPid"))) == pid {
			use["children"]++
		}
	}
	return use
}
