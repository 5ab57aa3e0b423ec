// Package sandbox runs one process under one [Policy].
//
//	result, err := sandbox.Run(ctx, policy, sandbox.Call{Stdin: request, MaxOutput: 1 << 20})
//
// On Linux every launch has three layers. Bubblewrap gives the process new
// namespaces and a root that holds only what the policy lists. Landlock keeps
// reading, writing and executing apart within that root. A seccomp allow-list
// closes the rest of the kernel. If a layer is missing, Run refuses; it never
// goes on with fewer. On macOS the same policy becomes a sandbox-exec profile,
// which has not been run on a Mac. Other systems refuse every launch.
//
// Not enforced: disk space in write paths, memory that the kernel holds for a
// process, and what a process says to a host that it may reach.
package sandbox

import (
	"cmp"
	"net/netip"
)

// A Policy is all that a process may do. Every path in it is absolute. Read
// and Write are resolved again at each launch.
type Policy struct {
	// Command is the executable, which lies in Code or Runtime.
	Command string
	Args    []string
	// Alias, unless empty, is the path by which Command is started. It need not
	// exist. Python finds its virtual environment by that path.
	Alias string
	// Dir is the working folder. Being it makes nothing in it visible. Neither
	// it nor a path of Code is resolved, so no link on the host changes what runs.
	Dir string

	// Code is the process's own code, and Runtime its interpreter. Both may be
	// read, as may the system's libraries.
	Code    []Code
	Runtime []string
	// Listed holds folders in which the process may list what it can see
	// anyway, as an interpreter must to find a module.
	Listed []string

	// Read and Write are files or trees. Writing does not allow reading,
	// and leaves out the hooks and settings that git and Claude Code obey.
	Read  []string
	Write []string
	// Workspace is for a shell. No handler has one.
	Workspace Workspace
	// Home, unless zero, takes the place of /tmp as the home folder.
	Home Home
	// Loopback lets a process with Hosts listen and connect on a loopback interface that only its own tree has.
	Loopback bool
	// Hosts are reached through an HTTP proxy, and Forwards at loopback ports. There is no other way to the network.
	Hosts    []Endpoint
	Forwards []Forward
	// PrivateRanges holds the addresses that are not public and that a name in
	// Hosts or Forwards may still resolve to.
	PrivateRanges []netip.Prefix
	// Sockets are the Unix sockets that the process may connect to.
	Sockets []string
	// Process allows starting the system's programs, which are confined alike.
	Process bool

	Limits Limits
	Bounds Bounds

	// Unconfined gives the process all the rights of the account. Only
	// Command, Args, Alias, Dir and the time zone count then; its whole tree still ends with it.
	Unconfined bool
}

func (p Policy) argv() []string { return append([]string{cmp.Or(p.Alias, p.Command)}, p.Args...) }

// Code shows the file, folder or link at Source in the place of Path.
type Code struct{ Path, Source string }

// A Workspace is where a coding agent's shell works. Only Linux has one.
type Workspace struct {
	// Dirs are write paths that may also be read, and in which, as in the
	// private /tmp, the process may run programs and make links.
	Dirs []string
	// ReadOnly paths cannot be changed, and Masked ones cannot be opened. Each
	// exists and has no link in it. Both are mounts on top, so they are weaker
	// than [Bounds]: a file that the host renames into the place has no cover.
	ReadOnly, Masked []string
}

// Bounds is what no grant may reach, whether or not it exists yet.
type Bounds struct {
	// Project is hidden unless a grant shows it, even inside a system folder.
	// A grant may not leave it through a link that lies in it.
	Project string
	// Protected paths cannot be written: no write path may be one, hold one or lie in one.
	Protected []string
	// Hidden paths can be neither written nor read. A read path that holds one
	// is shown entry by entry, without it.
	Hidden []string
	// Private, unless nil, returns real paths that are masked wherever a grant or the code
	// shows them. It is asked at each launch, since such files come and go.
	Private func() ([]string, error)
	// Writable holds what other processes may write. A grant may not pass
	// through a link there, since they could have chosen where it leads.
	Writable []string
}
