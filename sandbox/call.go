package sandbox

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// A Call is the input of one launch.
type Call struct {
	// Stdin is all that the process reads. [Start] ignores it.
	Stdin []byte
	// Env is the whole environment, to which the sandbox adds the time zone,
	// the proxy's address and the home. It never appears on a command line.
	Env []string
	// MaxOutput bounds standard output and standard error, each alone. Under
	// [Start] it is how much of the end of standard error is kept.
	MaxOutput int
	// Timeout, unless zero, bounds the time from the start of the command.
	Timeout time.Duration
	// Ready, unless nil, is called when every layer is in force and the
	// command has not yet started. If it fails, the command never does.
	Ready func(Enforcement) error
	// Connecting, unless nil, is told of each connection that the process asks
	// for through Hosts or Forwards, before it is made. If it fails, the
	// connection never is. Its calls do not overlap, and end before the launch does.
	Connecting func(Connection) error

	// Tests replace the system's resolver and dialer with these.
	resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	dial    func(ctx context.Context, address netip.AddrPort) (net.Conn, error)
}

// An Enforcement says what confines a process.
type Enforcement struct {
	// Backend is "bubblewrap-seccomp-landlock", "sandbox-exec", or "none" for an unconfined process.
	Backend     string
	LandlockABI int
	// Limits names, by the keys of [Limits.All], the means that enforce each
	// limit. It has none for a default that cannot be enforced here.
	Limits map[string][]string
}

// An Ending says why a process ended.
type Ending int

// The endings. After any of them, no descendant of the process is left.
const (
	Exited Ending = iota
	TimedOut
	StdoutOverflowed
	StderrOverflowed
	Cancelled
	MemoryExceeded
	CPUExceeded
	ProcessesExceeded
	TmpExceeded
	// ProtectionLost says that the host replaced a frozen or masked file, which left the new one open to the process.
	ProtectionLost
)

// A Result is what a process that started left behind.
type Result struct {
	Ending Ending
	// ExitCode is the exit status, or 128 plus the number of the signal that ended it.
	ExitCode       int
	Stdout, Stderr []byte
	// Refused is the last connection that was refused, or nil.
	Refused *Connection
}
