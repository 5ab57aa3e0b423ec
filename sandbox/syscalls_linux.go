package sandbox

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// filterOptions is what the seccomp filter of one launch depends on.
type filterOptions struct {
	arch string
	// loopback, proxied and sockets are the ways to connect: within the sandbox, to the proxy, and to Unix sockets.
	loopback, proxied, sockets bool
	process                    bool
	// chmod is false where the process could change the mode of the host's devices.
	chmod  bool
	cookie [2]uint64
}

// theCookie marks the launcher's own exec. No handler ever sees it, so one serves for all launches.
var theCookie = sync.OnceValue(func() [2]uint64 {
	var random [16]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return [2]uint64{binary.NativeEndian.Uint64(random[:8]), binary.NativeEndian.Uint64(random[8:])}
})

var filters sync.Map

// filterFor builds each filter once.
func filterFor(o filterOptions) ([]byte, error) {
	if known, ok := filters.Load(o); ok {
		return known.([]byte), nil
	}
	filter, err := buildFilter(o)
	if err == nil {
		filters.Store(o, filter)
	}
	return filter, err
}

// A verdict answers a system call whose arguments pass all the tests. Zero
// allows it. A call that no verdict answers fails with ENOSYS, which C
// libraries take as a cue to use an older call: clone for clone3, openat for openat2.
type verdict struct {
	call  string
	errno unix.Errno
	tests []argumentTest
}

// An argumentTest holds if the masked bits of an argument equal value or, with
// differs, if the whole argument does not.
type argumentTest struct {
	index       uint
	mask, value uint64
	differs     bool
}

const allBits = ^uint64(0)

func equals(index uint, value uint64) argumentTest {
	return argumentTest{index: index, mask: allBits, value: value}
}

func masked(index uint, mask, value uint64) argumentTest {
	return argumentTest{index: index, mask: mask, value: value}
}

// The calls that any process may make with any arguments. What they can reach
// is bounded by the namespaces and by Landlock. memfd_create is left out, since
// such a file holds memory that no limit counts.
const ordinaryCalls = `
	read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek
	close close_range dup dup3 pipe2 fcntl flock sendfile splice tee copy_file_range
	fsync fdatasync sync_file_range fadvise64 readahead fallocate truncate ftruncate
	fstat newfstatat statx statfs fstatfs faccessat faccessat2
	readlinkat getdents64 getcwd chdir fchdir umask
	getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
	mkdirat unlinkat renameat renameat2 linkat symlinkat fchown fchownat utimensat

	brk mmap munmap mremap mprotect madvise mincore msync mlock munlock membarrier

	futex futex_waitv set_robust_list set_tid_address rseq restart_syscall
	sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_getscheduler
	sched_get_priority_max sched_get_priority_min getcpu getpriority setpriority
	exit exit_group wait4 waitid

	rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
	sigaltstack signalfd4 kill tkill tgkill

	ppoll pselect6 epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 eventfd2

	gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep getitimer setitimer times
	timer_create timer_settime timer_gettime timer_getoverrun timer_delete
	timerfd_create timerfd_settime timerfd_gettime

	getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups getpgid getsid
	capget uname sysinfo getrandom getrusage getrlimit setrlimit prlimit64

	sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shutdown getsockname getpeername getsockopt setsockopt
`

// callsOf holds each processor's ordinary calls. Arm64 has none of the old
// calls that newer ones replace, nor those of amd64Only.
var callsOf = map[string]string{
	"arm64": ordinaryCalls,
	"amd64": ordinaryCalls + `
		dup2 pipe stat lstat access readlink getdents mkdir rmdir unlink rename link symlink
		chown lchown utime utimes futimesat arch_prctl signalfd pause poll select epoll_create epoll_wait
		eventfd time alarm getpgrp`,
}

var amd64Only = []string{"open", "creat", "chmod", "mknod", "fork", "vfork"}

// The calls that Process and Loopback add, beside those whose arguments are tested.
const (
	processCalls = `fork vfork execve setsid setpgid pidfd_open pidfd_send_signal
		setuid setgid setreuid setregid setresuid setresgid`
	serverCalls = `bind listen accept accept4`
)

const (
	newNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	setIDBits      = unix.S_ISUID | unix.S_ISGID
	createsFile    = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	socketTypeBits = 0xf
	intBits        = 0xffffffff
)

type verdicts []verdict

func (vs *verdicts) allow(calls string, tests ...argumentTest) { vs.deny(0, calls, tests...) }

func (vs *verdicts) deny(errno unix.Errno, calls string, tests ...argumentTest) {
	for call := range strings.FieldsSeq(calls) {
		*vs = append(*vs, verdict{call, errno, tests})
	}
}

// allowList is the whole seccomp policy. The verdicts of one call never overlap with different answers.
func allowList(o filterOptions) verdicts {
	var vs verdicts
	vs.allow(callsOf[o.arch])
	vs.deny(unix.ENOTSUP, "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr")
	for _, request := range []uint64{
		unix.TCGETS, unix.TCGETS2, unix.TIOCGWINSZ, unix.TIOCGPGRP, unix.TIOCINQ, unix.TIOCOUTQ,
		0x5421 /* FIONBIO */, 0x5450 /* FIONCLEX */, 0x5451, /* FIOCLEX */
	} {
		vs.allow("ioctl", masked(1, intBits, request))
	}
	for _, option := range []uint64{
		unix.PR_SET_NAME, unix.PR_GET_NAME, unix.PR_SET_VMA, unix.PR_CAPBSET_READ, unix.PR_GET_SECCOMP,
		unix.PR_GET_NO_NEW_PRIVS, unix.PR_GET_DUMPABLE, unix.PR_SET_DUMPABLE, unix.PR_SET_PDEATHSIG,
	} {
		vs.allow("prctl", masked(0, intBits, option))
	}
	vs.addModes(o.chmod)
	vs.addProcesses(o)
	vs.addSockets(o)
	return slices.DeleteFunc(vs, func(v verdict) bool { return o.arch != "amd64" && slices.Contains(amd64Only, v.call) })
}

// addModes keeps the setuid and setgid bits off every file, which Landlock cannot do.
func (vs *verdicts) addModes(chmod bool) {
	plainMode := func(calls string, mode uint) {
		vs.allow(calls, masked(mode, setIDBits, 0))
		vs.deny(unix.EPERM, calls, masked(mode, unix.S_ISUID, unix.S_ISUID))
		vs.deny(unix.EPERM, calls, masked(mode, setIDBits, unix.S_ISGID))
	}
	if chmod {
		plainMode("chmod fchmod", 1)
		plainMode("fchmodat", 2)
	} else {
		vs.deny(unix.EPERM, "chmod fchmod fchmodat")
	}
	plainMode("creat", 1)
	// The mode of open counts only when it creates a file.
	vs.allow("open", masked(1, createsFile, 0))
	vs.allow("open", masked(2, setIDBits, 0))
	vs.allow("openat", masked(2, createsFile, 0))
	vs.allow("openat", masked(3, setIDBits, 0))
	vs.allow("mknod", masked(1, unix.S_IFMT|setIDBits, unix.S_IFIFO))
	vs.allow("mknodat", masked(2, unix.S_IFMT|setIDBits, unix.S_IFIFO))
}

func (vs *verdicts) addProcesses(o filterOptions) {
	if o.process {
		vs.allow(processCalls)
		vs.allow("clone", masked(0, newNamespaces, 0))
		return
	}
	vs.allow("clone", masked(0, newNamespaces|unix.CLONE_THREAD, unix.CLONE_THREAD))
	vs.deny(unix.EPERM, "clone", masked(0, unix.CLONE_THREAD, 0))
	vs.deny(unix.EPERM, "fork vfork execveat")
	// Landlock cannot stop a second exec, since the dynamic loader must be
	// executable and runs any program. The launcher's own exec carries a
	// cookie in two unused arguments, and that exec wipes it from memory.
	vs.allow("execve", equals(3, o.cookie[0]), equals(4, o.cookie[1]))
	vs.deny(unix.EPERM, "execve", argumentTest{index: 3, mask: allBits, value: o.cookie[0], differs: true})
}

func (vs *verdicts) addSockets(o filterOptions) {
	// Event loops need a connected pair. A datagram pair could be pointed at any socket that is visible.
	for _, kind := range []uint64{unix.SOCK_STREAM, unix.SOCK_SEQPACKET} {
		vs.allow("socketpair", masked(0, intBits, unix.AF_UNIX), masked(1, socketTypeBits, kind))
	}
	if !o.loopback && !o.proxied && !o.sockets {
		vs.deny(unix.EACCES, "socket connect "+serverCalls)
		return
	}
	vs.allow("connect")
	vs.deny(unless(o.loopback), serverCalls)
	vs.deny(unless(o.sockets), "socket", masked(0, intBits, unix.AF_UNIX))
	for _, family := range []uint64{unix.AF_INET, unix.AF_INET6} {
		socket := func(allowed bool, kind uint64, protocols ...uint64) {
			for _, protocol := range protocols {
				vs.deny(unless(allowed), "socket", masked(0, intBits, family), masked(1, socketTypeBits, kind), masked(2, intBits, protocol))
			}
		}
		socket(o.loopback || o.proxied, unix.SOCK_STREAM, 0, unix.IPPROTO_TCP)
		socket(o.loopback, unix.SOCK_DGRAM, 0, unix.IPPROTO_UDP)
		// Go listens with multipath TCP first, and falls back on this answer.
		vs.deny(unix.EPROTONOSUPPORT, "socket", masked(0, intBits, family), masked(1, socketTypeBits, unix.SOCK_STREAM), masked(2, intBits, unix.IPPROTO_MPTCP))
	}
}

// unless returns the answer that allows a call, or else the one that denies it.
func unless(allowed bool) unix.Errno {
	if allowed {
		return 0
	}
	return unix.EACCES
}
