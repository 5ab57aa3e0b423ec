package sandbox

import (
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/sandbox/internal/wire"
)

// mostLandlockABI is the newest ABI that is used. Tests lower it to act as an older kernel.
var mostLandlockABI = wire.MaxLandlockABI

// prepareConfined plans a launch under bubblewrap, Landlock and seccomp.
func prepareConfined(p Policy, dry bool) (*launch, error) {
	if callsOf[runtime.GOARCH] == "" {
		return nil, diag.Errorf(errcode.HandlerSandboxUnsupportedPlatform, "there is no sandbox for Linux on %s", runtime.GOARCH).Hintf("run handlers on amd64 or arm64")
	}
	launcher, err := findLauncher()
	if err != nil {
		return nil, err
	}
	bwrap, err := findProgram(bwrapVariable, "bubblewrap", "install it: sudo apt-get install bubblewrap", "/usr/bin/bwrap", "bwrap")
	if err != nil {
		return nil, err
	}
	abi, err := checkKernel()
	if err != nil {
		return nil, err
	}
	if err := p.Limits.check(limitMeans(true)); err != nil {
		return nil, err
	}
	v, err := newView(p, ownPrograms(launcher, bwrap))
	if err != nil {
		return nil, err
	}
	if err := checkSockets(p, abi); err != nil {
		return nil, err
	}

	zone := localZone()
	r, err := newRoot(v, p, launcher, zone, dry)
	if err != nil {
		r.close()
		return nil, err
	}
	argv := p.argv()
	argv[0] = v.inside(argv[0])
	plan := wire.Plan{
		Version: wire.Version, Path: wire.Text(v.inside(p.Command)), Argv: wire.Convert[wire.Text](argv), Dir: wire.Text(v.inside(p.Dir)),
		LandlockABI: abi, Rules: r.rules, Loopback: p.Loopback, Ports: p.ports(),
		Rlimits: backstops(p.Limits), Cookie: theCookie(),
	}
	var env []string
	if len(p.Hosts) > 0 {
		env = p.proxyEnv("127.0.0.1:" + strconv.Itoa(int(plan.Ports[len(p.Forwards)])))
	}
	if p.Home.exists() {
		env = append(env, "HOME="+homeInside)
	}
	plan.Env = wire.Convert[wire.Text](env)
	return &launch{cmd: exec.Command(bwrap, r.args...), plan: plan, zoneEnv: zone.env, cell: &bubble{policy: p, root: r, abi: abi}}, nil
}

// checkKernel refuses a kernel without seccomp filters or without enough of Landlock.
func checkKernel() (landlockABI int, err error) {
	if err := seccompBuiltIn(); err != nil {
		return 0, err
	}
	action := uint32(unix.SECCOMP_RET_KILL_PROCESS)
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action))); errno != 0 {
		return 0, diag.Errorf(errcode.HandlerSandboxUnavailable, "the kernel offers no seccomp filters: %v", errno).
			Hintf("use a kernel built with CONFIG_SECCOMP_FILTER; in a container, allow the seccomp system call")
	}
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, diag.Errorf(errcode.HandlerSandboxUnavailable, "the kernel offers no Landlock: %v", errno).
			Hintf("use Linux 6.2 or later with `landlock` in the lsm= boot parameter; in a container, allow the landlock_* system calls")
	}
	if abi < wire.MinLandlockABI {
		return 0, diag.Errorf(errcode.HandlerSandboxUnavailable, "the kernel has Landlock ABI %d, and the sandbox needs %d", abi, wire.MinLandlockABI).
			Hintf("use Linux 6.2 or later")
	}
	return min(int(abi), mostLandlockABI), nil
}

// checkSockets refuses to open Unix sockets where Landlock is too old to keep the others closed.
func checkSockets(p Policy, abi int) error {
	isFolder := func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || info.IsDir()
	}
	if len(p.Sockets) > 0 && abi < wire.SocketsLandlockABI && slices.ContainsFunc(slices.Concat(p.Read, p.Write), isFolder) {
		return diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "with Landlock ABI %d, opening one Unix socket would open every socket in the granted folders", abi).
			Hintf("grant files and not folders, reach the service through a forward, or use a kernel with ABI %d", wire.SocketsLandlockABI)
	}
	return nil
}

// A bubble is the cell that bubblewrap makes.
type bubble struct {
	policy Policy
	root   *root
	abi    int

	// init is a pidfd of the sandbox's first process, once the launcher has sent
	// it. When that process dies, the kernel kills all the others.
	init     *os.File
	watchdog *watchdog
}

func (b *bubble) start(cmd *exec.Cmd) error {
	defer closeAll(b.root.files)
	cmd.ExtraFiles = append(cmd.ExtraFiles, b.root.files...)
	return theSpawner().start(cmd)
}

func (b *bubble) complete(plan *wire.Plan) (err error) {
	p := b.policy
	plan.Filter, err = filterFor(filterOptions{
		arch: runtime.GOARCH, loopback: p.Loopback, proxied: p.proxied(), sockets: len(p.Sockets) > 0,
		process: p.Process, chmod: theSpawner().devicesSafe, cookie: plan.Cookie,
	})
	if err != nil {
		return diag.Errorf(errcode.HandlerSandboxUnavailable, "libseccomp could not build the filter: %v", err).Hintf("install libseccomp 2.5 or later")
	}
	return nil
}

func (b *bubble) occupy(passed []*os.File) (_ Enforcement, listeners []net.Listener, _ error) {
	if len(passed) != wire.FirstListener+len(b.policy.ports()) {
		return Enforcement{}, nil, setupFailure("the launcher's descriptors did not arrive: too many files are open")
	}
	b.init = passed[wire.InitFile]
	for _, f := range passed[wire.FirstListener:] {
		l, err := net.FileListener(f)
		if err != nil {
			for _, l := range listeners {
				l.Close()
			}
			return Enforcement{}, nil, cannotStart(err)
		}
		listeners = append(listeners, l)
	}
	offerToOOMKiller(b.init)
	b.watchdog = newWatchdog(b.policy.Limits, passed[wire.ProcFile], passed[wire.TmpFile])
	return Enforcement{Backend: "bubblewrap-seccomp-landlock", LandlockABI: b.abi, Limits: limitMeans(b.watchdog != nil)}, listeners, nil
}

func (b *bubble) exceeded() Ending {
	if b.watchdog == nil {
		return Exited
	}
	return b.watchdog.sample()
}

func (b *bubble) uncovered() bool { return replaced(b.root.covered) }

func (b *bubble) outdated() bool { return replaced(b.root.single) }

func (b *bubble) kill() {
	if b.init == nil {
		return
	}
	_ = unix.PidfdSendSignal(int(b.init.Fd()), unix.SIGKILL, nil, 0) // It may have ended already.
	// The pidfd becomes readable only after every other process of the namespace is gone.
	for {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(b.init.Fd()), Events: unix.POLLIN}}, -1); n > 0 {
			return
		}
	}
}

func (b *bubble) close() {
	b.root.close()
	if b.init != nil {
		// Bubblewrap does not wait for that process. If this program has adopted
		// it, as the first process of a container does, nobody else will.
		_ = unix.Waitid(unix.P_PIDFD, int(b.init.Fd()), nil, unix.WEXITED|unix.WNOHANG, nil)
	}
}

// memoryFile returns a file that has no name and holds the text, to be read from its start.
func memoryFile(text string) (*os.File, error) {
	fd, err := unix.MemfdCreate("touba", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "memory")
	if _, err := f.WriteAt([]byte(text), 0); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
