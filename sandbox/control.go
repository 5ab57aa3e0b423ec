package sandbox

import (
	"net"
	"os"
	"syscall"
)

// maxPassedFiles is the number of descriptors that one message can carry on Linux.
const maxPassedFiles = 253

// A control is the host's end of the socket to the launcher. It owns the descriptors that arrive on it.
type control struct {
	*net.UnixConn
	files []*os.File
}

func newControl() (ours *control, theirs *os.File, err error) {
	// macOS has no SOCK_CLOEXEC. The lock keeps a process that starts meanwhile from inheriting the sockets.
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	file, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return &control{UnixConn: conn.(*net.UnixConn)}, theirs, nil
}

func (c *control) Read(p []byte) (int, error) {
	extra := make([]byte, syscall.CmsgSpace(4*maxPassedFiles))
	n, size, _, _, err := c.ReadMsgUnix(p, extra)
	if err != nil {
		return 0, err
	}
	messages, err := syscall.ParseSocketControlMessage(extra[:size])
	for _, message := range messages {
		fds, _ := syscall.ParseUnixRights(&message)
		for _, fd := range fds {
			c.files = append(c.files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	return n, err
}

func (c *control) Close() error {
	closeAll(c.files)
	return c.UnixConn.Close()
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
