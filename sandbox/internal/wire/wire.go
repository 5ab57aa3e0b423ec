// Package wire is what the host and the launcher say to each other, as lines
// of JSON on a socket.
//
// The host sends a [Plan]. The launcher confines itself and sends a [Report].
// The host sends one byte, and only then does the launcher start the command;
// if it cannot, it sends a second Report. A socket that closes at any point
// before that byte means that the command never starts.
package wire

import "encoding/base64"

// Version changes with any change to these messages. Both sides must have the same.
const Version = 5

// ControlFD is the launcher's end of the socket.
const ControlFD = 3

// The first Landlock ABIs that cover truncating a file
// and Unix sockets with a path, and the last that the launcher knows.
const (
	MinLandlockABI     = 3
	SocketsLandlockABI = 9
	MaxLandlockABI     = 11
)

// The descriptors that a confined launcher passes with its Report, in their order:
// a pidfd of the sandbox's first process, its /proc, its /tmp, and a listener for each port.
const (
	InitFile = iota
	ProcFile
	TmpFile
	FirstListener
)

// Access is a set of rights on a file or a tree.
type Access uint8

// The rights.
const (
	List Access = 1 << iota
	Read
	Write
	Execute
	// Scratch adds links and pipes to Write. Only the private /tmp and a shell's workspace have it, so
	// no handler leaves a link for a later reader on the host to follow.
	Scratch
	// Connect is the right to connect to a Unix socket.
	Connect
)

// A Text is a string that need not be UTF-8, as a file's name or a secret need not.
type Text string

// MarshalText keeps the bytes that JSON would replace.
func (t Text) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(t)), nil
}

// UnmarshalText reads what MarshalText wrote.
func (t *Text) UnmarshalText(encoded []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, encoded)
	*t = Text(data)
	return err
}

// Convert turns strings into texts, or back.
func Convert[To, From ~string](list []From) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = To(item)
	}
	return converted
}

// A Rule opens a path inside the sandbox.
type Rule struct {
	Path   Text
	Dir    bool
	Access Access
}

// A Plan is the command, and what the launcher puts in force before it.
type Plan struct {
	Version int
	Path    Text
	Argv    []Text
	Env     []Text
	Dir     Text

	// Supervise makes the launcher start the command as its child, and confine
	// nothing. It then removes the folder Scratch, if any, and ignores the fields below.
	Supervise bool
	Scratch   Text

	LandlockABI int
	Rules       []Rule
	// Loopback leaves the ports of the sandbox's own network unrestricted.
	Loopback bool
	// Ports are those at which the launcher listens for the host, on loopback.
	Ports []uint16
	// Rlimits holds the most of each resource, by its number.
	Rlimits map[int]uint64
	// Filter is a seccomp program. Where it allows just one execve, that is
	// the one with Cookie in its fourth and fifth arguments.
	Filter []byte
	Cookie [2]uint64
}

// A Report is the launcher's answer: an Error, or else that it is ready.
type Report struct {
	Version int
	Error   string
}
