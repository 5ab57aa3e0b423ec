package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"touba/internal/files"
	"touba/sandbox/internal/wire"
)

const (
	launcherInside = "/.touba-sandbox"
	// nobody is what files of other owners appear to belong to. Being the same
	// keeps git from calling a granted repository dubious.
	nobody = "65534"

	firstFileFD = wire.ControlFD + 1
)

var devices = []string{"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"}

// A root is a view as bubblewrap's arguments and Landlock's rules.
type root struct {
	args []string
	// files holds a descriptor for each mount and each made-up file, from firstFileFD on.
	files []*os.File
	rules []wire.Rule

	// dry is for a check, which makes no placeholder.
	dry          bool
	placeholders []*placeholder
	// covered holds what lay at each frozen or masked path of the host.
	covered map[string]fs.FileInfo
	// single holds the granted files that are mounted one by one.
	single map[string]fs.FileInfo
}

// close is called when no process of the sandbox is left.
func (r *root) close() {
	closeAll(r.files)
	for _, p := range r.placeholders {
		p.release()
	}
	r.placeholders = nil
}

// newRoot opens all that the view shows. The caller closes it.
func newRoot(v *view, p Policy, launcher string, zone timeZone, dry bool) (*root, error) {
	r := &root{dry: dry, covered: map[string]fs.FileInfo{}, single: map[string]fs.FileInfo{}, args: []string{
		"--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL",
		"--uid", nobody, "--gid", nobody, "--hostname", "sandbox",
		// There is no --info-fd: bubblewrap strands its child if the host dies while it writes there.
		"--die-with-parent", "--new-session", "--clearenv",
		"--proc", "/proc", "--remount-ro", "/proc",
		// The spare page lets /tmp pass its limit, which shows that a write failed for it.
		"--size", strconv.FormatInt(p.Limits.TmpMB.Value<<20+int64(os.Getpagesize()), 10), "--tmpfs", "/tmp",
	}}
	r.allow("/tmp", true, wire.Read|wire.Write|wire.Scratch)
	if len(p.Workspace.Dirs) > 0 {
		r.allow("/tmp", true, wire.Execute)
	}
	r.allow("/proc/self", true, wire.Read)
	for _, device := range devices {
		r.add("--dev-bind", device, device)
		r.allow(device, false, wire.Read|wire.Write)
	}
	r.add("--symlink", "/proc/self/fd", "/dev/fd")
	r.add("--symlink", "/tmp", "/dev/shm")
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		r.add("--symlink", "/proc/self/fd/"+strconv.Itoa(fd), "/dev/"+name)
	}
	if err := r.mount("--ro-bind-fd", launcher, launcherInside); err != nil {
		return r, v.unreachable(launcher, err)
	}
	if err := r.addView(v, p.Dir); err != nil {
		return r, err
	}
	if err := r.addCovers(v, p); err != nil {
		return r, err
	}
	if err := r.addHome(p); err != nil {
		return r, v.unreachable(p.Home.Dir, err)
	}
	if err := r.addNames(v, p, zone); err != nil {
		return r, cannotStart(err)
	}
	r.add("--remount-ro", "/", "--chdir", "/", "--", launcherInside)
	return r, nil
}

func (r *root) addView(v *view, workDir string) error {
	// In sorted order a folder comes before what it holds.
	paths := slices.Sorted(maps.Keys(v.entries))
	for _, path := range paths {
		e, above := v.entries[path], v.above(path)
		r.allow(v.inside(path), e.dir, e.access)
		var err error
		switch {
		case e.access&wire.Write != 0 && above&wire.Write == 0:
			err = r.mount("--bind-fd", e.source, v.inside(path))
		case above == 0:
			// Landlock does not cover chmod; a read-only mount does.
			err = r.mount("--ro-bind-fd", e.source, v.inside(path))
		}
		if err != nil {
			return v.unreachable(path, err)
		}
		if !e.dir && above == 0 && e.access&wire.Execute == 0 {
			if info, err := os.Lstat(e.source); err == nil {
				r.single[e.source] = info
			}
		}
	}
	for dir := range v.listed {
		r.allow(v.inside(dir), true, wire.List)
	}

	dirs := append(slices.Sorted(maps.Keys(v.listed)), workDir)
	for _, dir := range dirs {
		if v.above(dir) == 0 {
			r.add("--dir", v.inside(dir))
		}
	}
	links := slices.Sorted(maps.Keys(v.links))
	for _, path := range links {
		if v.above(path) == 0 {
			r.add("--symlink", v.links[path], v.inside(path))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(v.moved)) {
		r.add("--symlink", v.moved[path], outsideTmp(path))
	}

	// Links in the private /tmp keep the host's absolute paths working.
	linked := map[string]bool{}
	for _, path := range slices.Concat(paths, dirs, links) {
		if path != "/tmp" && files.Within(path, "/tmp") {
			name, _, _ := strings.Cut(strings.TrimPrefix(path, "/tmp/"), "/")
			if !linked[name] {
				linked[name] = true
				r.add("--symlink", hostTmp+"/"+name, "/tmp/"+name)
			}
		}
	}
	return nil
}

// addNames makes up the files in which programs look up their account, the loopback address and the time zone.
func (r *root) addNames(v *view, p Policy, zone timeZone) error {
	hosts := "127.0.0.1 localhost sandbox\n"
	for _, f := range p.Forwards {
		if name := f.serverName(); name != "" {
			hosts += "127.0.0.1 " + name + "\n"
		}
	}
	home := "/tmp"
	if p.Home.exists() {
		home = homeInside
	}
	texts := map[string]string{"/etc/passwd": "nobody:x:" + nobody + ":" + nobody + "::" + home + ":/bin/sh\n", "/etc/hosts": hosts}
	switch {
	case zone.name() != "":
		texts["/etc/timezone"] = zone.name() + "\n"
		// Node takes the zone's name from where this link leads.
		if !v.shows(localtime) {
			r.add("--symlink", zone.file, localtime)
		}
	case zone.data != nil:
		texts[localtime] = string(zone.data)
	}
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		if v.shows(path) {
			continue
		}
		f, err := memoryFile(texts[path])
		if err != nil {
			return err
		}
		r.pass("--file", f, path)
		r.allow(path, false, wire.Read)
	}
	return nil
}

func (r *root) pass(option string, f *os.File, target string) {
	r.add(option, strconv.Itoa(firstFileFD+len(r.files)), target)
	r.files = append(r.files, f)
}

func (r *root) add(args ...string) { r.args = append(r.args, args...) }

func (r *root) allow(path string, dir bool, access wire.Access) {
	r.rules = append(r.rules, wire.Rule{Path: wire.Text(path), Dir: dir, Access: access})
}

// mount binds by descriptor. The source had no link in it when it was
// checked, so one that has appeared since fails the launch.
func (r *root) mount(option, source, target string) error {
	f, err := openPath(source)
	if err == nil {
		r.pass(option, f, target)
	}
	return err
}

func openPath(source string) (*os.File, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, source, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), source), nil
}
