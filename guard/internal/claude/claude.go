// Package claude runs Claude Code under a guard.
//
// The client gets settings of its own for one launch, which tie it to a [Host] in three ways:
//
//   - Hooks post each event to the host, which decides it (event.go).
//   - The client starts every shell command through `touba hook --shell`, and the
//     host runs it in the sandbox that the label allows (shell.go). The client has
//     by then applied its own permission rules to the command as the model wrote it.
//   - An MCP server offers the remedy tool (remedy.go).
//
// The client itself is not confined. docs/claude.md lists what that leaves open.
package claude

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"touba/flow/trajectory"
	"touba/guard"
	"touba/guard/internal/filelabel"
	"touba/guard/internal/remedy"
	"touba/internal/access"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// Options say where the agent works, and what it must not touch. Every path is absolute.
type Options struct {
	// Client is Claude Code's executable, and Args are the user's arguments for it.
	Client string
	Args   []string
	// Dir is the working folder. The agent may write there and in Write. Bash may also read and run what is in Read.
	Dir         string
	Read, Write []string
	// Env names the variables that Bash gets beside the usual ones.
	Env []string
	// Protected paths must not be written, and Hidden ones must not be read either.
	Protected, Hidden []string
	// Observe keeps the label from confining Bash, for a guard that only observes.
	Observe bool
}

// A Host serves one launch of Claude Code.
type Host struct {
	Options
	guard  *guard.Guard
	policy *trajectory.Policy
	places places
	link   link
	// remedyToken is apart from the link's, since the client may send it through a proxy.
	remedyToken string
	server      *http.Server
	// stopWatching ends the watch on the kill switch.
	stopWatching context.CancelFunc
	// deadline bounds one answer. It is shorter than the client's, which may let a late hook pass.
	deadline time.Duration

	// turn is held while an event is decided or a command starts, so that no
	// command gets the network between a label's change and what follows from it.
	turn     chan struct{}
	sessions map[string]*session
	// shells holds the commands that still run, and launched counts all that have started.
	shells   map[*shell]bool
	launched int
	// links maps the target of each link with a restricted name to that link, from the first time that a survey meets it.
	links map[string][]string
	// writes holds the calls for which the client may be writing a file. Commands are paused while there is one.
	writes map[*call]bool
	// state is the guard's state folder. It holds changes, whose records changed has as of the present event.
	state   string
	changes filelabel.Store
	changed filelabel.Labels
	// probe is the session by which the launch is checked, and nil after that.
	probe *probe
	// ran says that the client was given the terminal.
	ran bool
	// broken, unless nil, refuses every call.
	broken error
}

// Start serves the guard on loopback, and writes the client's settings. The caller closes the host.
func Start(g *guard.Guard, options Options) (*Host, error) {
	h := &Host{
		Options: options, guard: g, policy: g.Config().Policy, deadline: hookTimeout - 10*time.Second,
		turn: make(chan struct{}, 1), sessions: map[string]*session{}, shells: map[*shell]bool{}, links: map[string][]string{}, remedyToken: rand.Text(),
	}
	h.writes = map[*call]bool{}
	h.state, _ = filepath.Abs(g.Project().State) // Opening the guard has made it absolute once already.
	h.changes = filelabel.In(h.state)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, diag.Errorf(errcode.ClaudeLaunchRefused, "cannot listen on loopback: %v", err).Hintf("bring the loopback interface up")
	}
	h.link = link{Version: linkVersion, URL: "http://" + listener.Addr().String(), Token: rand.Text()}
	if err = h.prepare(); err == nil {
		err = h.writeSettings()
	}
	if err != nil {
		listener.Close()
		h.places.remove()
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /event", access.Protect(h.link.Token, http.HandlerFunc(h.serveEvent)))
	mux.Handle("POST /shell", access.Protect(h.link.Token, http.HandlerFunc(h.serveShell)))
	mux.Handle("/mcp", access.Protect(h.remedyToken, remedy.Handler(h.takeRemedy)))
	h.server = &http.Server{Handler: mux, ReadHeaderTimeout: hookTimeout}
	go func() { _ = h.server.Serve(listener) }() // Once it has stopped, every hook fails, which blocks.
	var watching context.Context
	watching, h.stopWatching = context.WithCancel(context.Background())
	go g.WatchKillSwitch(watching, func(error) {
		_ = h.inTurn(watching, func() error { // It fails only once the host is closed.
			h.stopShells()
			return nil
		})
	})
	return h, nil
}

// Close ends the commands that still run, and removes the launch's files.
func (h *Host) Close() {
	h.stopWatching()
	h.server.Close()
	h.turn <- struct{}{}
	h.stopShells()
	for c := range h.writes {
		h.endWrite(c)
	}
	for running := range h.shells {
		running.endWatch()
	}
	h.places.remove()
	if h.ran && h.loadChanges() == nil {
		fmt.Fprint(os.Stderr, h.changesNotice())
	}
}

func (h *Host) stopShells() {
	for s := range h.shells {
		s.process.Stop()
	}
}

// Runs returns the ids under which the trace store has this launch's sessions.
func (h *Host) Runs() (ids []string) {
	h.turn <- struct{}{}
	defer func() { <-h.turn }()
	for _, s := range h.sessions {
		ids = append(ids, s.agents[""].RunID())
	}
	return ids
}

// inTurn runs a step while no other does.
func (h *Host) inTurn(ctx context.Context, step func() error) error {
	select {
	case h.turn <- struct{}{}:
	case <-ctx.Done():
		return errLate()
	}
	defer func() { <-h.turn }()
	return step()
}

func errLate() error {
	return diag.Errorf(errcode.ClaudeGuardUnanswered, "the guard did not decide in time").Hintf("try again; if it stays slow, check the policy's outside parts")
}

func unwritable(err error) error {
	problem := diag.Errorf(errcode.ClaudeLaunchRefused, "cannot prepare the launch: %v", files.Cause(err))
	if path, ok := errors.AsType[*os.PathError](err); ok {
		problem.In(path.Path)
	}
	return problem.Hintf("check that you may write there; TMPDIR names another temporary folder")
}
