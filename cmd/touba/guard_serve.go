package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"touba/guard"
	"touba/guard/host"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/secrets"
	"touba/trace"
)

const (
	guardAddress       = "127.0.0.1:8787"
	guardTokenVariable = "TOUBA_GUARD_TOKEN"
	shortestGuardToken = 16
	// guardGrace is how long a shutdown waits for the requests under way.
	guardGrace = 10 * time.Second
)

func init() { registerGuard(guardServeCommand) }

type guardServer struct {
	*app
	flags              guardFlags
	address, tokenFile string
	verbose            bool

	guard *guard.Guard
	// reloading keeps a policy that was read earlier from replacing one that was read later.
	reloading sync.Mutex
}

func guardServeCommand(app *app) *cobra.Command {
	s := &guardServer{app: app}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Decide an agent's tool calls over HTTP",
		Long: `Serve the hook protocol at POST /hook, the remedy tool at /mcp, and GET /health.
Each decision is on the disk before it is answered.

Any address but loopback needs a token, from --token-file or $` + guardTokenVariable + `.
POST /reload or SIGHUP loads the policy again; if that fails, the old one stays.`,
		Example: "  touba guard serve --config appa.toml --accept-narrowing\n  touba guard serve --listen 0.0.0.0:8787 --token-file /run/secrets/guard",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return s.serve(cmd.Context()) },
	}
	s.addFlags(cmd, "the `address` to listen on; port 0 picks a free one (default "+guardAddress+")")
	return cmd
}

// addFlags refuses blank values, since an unset variable in a script must not open the guard, or move its labels.
func (s *guardServer) addFlags(cmd *cobra.Command, listenUsage string) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(filledFlag{&s.address}, "listen", listenUsage)
	flags.Var(filledFlag{&s.tokenFile}, "token-file", "demand the bearer token in this `file`")
	s.flags.add(cmd)
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "print every event, and not only what is or would be blocked")
}

func (s *guardServer) token() (secrets.Value, error) {
	text, given := os.LookupEnv(guardTokenVariable)
	source := "$" + guardTokenVariable
	if s.tokenFile != "" {
		data, err := files.Read(s.inProject(s.tokenFile), 4096)
		if err != nil {
			return secrets.Value{}, diag.Errorf(errcode.GuardTokenInvalid, "cannot read it: %v", files.Cause(err)).In(s.tokenFile).Hintf("check its path and its permissions")
		}
		data, _ = files.Text(data) // The check below refuses all but ASCII.
		text, given, source = string(data), true, s.tokenFile
	}
	text = strings.TrimSpace(text)
	if given && (len(text) < shortestGuardToken || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })) {
		return secrets.Value{}, diag.Errorf(errcode.GuardTokenInvalid, "the token in %s is not one word of at least %d ASCII characters", source, shortestGuardToken).
			Hintf("make one with `openssl rand -hex 32`")
	}
	return secrets.NewValue(text), nil
}

// listen refuses an exposed address before it binds it.
func (s *guardServer) listen(token secrets.Value) (net.Listener, error) {
	failed := func(err error) error {
		return diag.Errorf(errcode.ServeFailed, "%v", err).Hintf("give --listen a free address, such as 127.0.0.1:8788")
	}
	address, err := net.ResolveTCPAddr("tcp", s.address)
	switch {
	case err != nil:
		return nil, failed(err)
	case address.IP.IsLoopback():
	case token.Reveal() == "":
		return nil, diag.Errorf(errcode.GuardTokenInvalid, "other machines can reach %s, so the guard needs a token", s.address).
			Hintf("give --token-file or set %s, or listen on 127.0.0.1", guardTokenVariable)
	default:
		s.report(diag.Warningf(errcode.ServeExposed, "other machines can reach %s, and the guard speaks no TLS", s.address).
			Hintf("put a proxy with TLS in front of it: the token, arguments and results travel in clear"))
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, failed(err)
	}
	return listener, nil
}

func (s *guardServer) serve(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// A reader of the log that has gone away must not end the guard.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	token, err := s.token()
	if err != nil {
		return err
	}
	s.address = cmp.Or(s.address, guardAddress)
	listener, err := s.listen(token)
	if err != nil {
		return err
	}
	defer listener.Close()
	config, err := s.loadPolicy(s.flags.config)
	if err != nil {
		return err
	}
	s.flags.notify = s.print
	options, err := s.guardOptions(&s.flags)
	if err != nil {
		return err
	}
	s.guard, err = guard.Open(guard.Policy{Config: config}, options)
	if err != nil {
		return err
	}
	defer s.guard.Close()

	// A request may wait for a person, so only reading it has a deadline.
	server := &http.Server{Handler: host.HookHandler(s.guard, host.HookOptions{Token: token, Reload: s.reload}),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	s.say("listening on http://%s", listener.Addr())
	project, lock := s.guard.Project(), "locked"
	if project.Lock == nil {
		lock = "not locked"
	}
	s.say("policy %s, %s; state in %s", project.Layout.Name(project.Layout.Policy), lock, project.State)
	if s.flags.observe {
		s.say("observing: nothing is blocked")
	}
	for {
		select {
		case <-hangups:
			_ = s.reload(ctx) // It has reported the failure.
		case err := <-ended:
			return diag.Errorf(errcode.ServeFailed, "%v", err).Hintf("start the guard again; its labels are kept")
		case <-ctx.Done():
			stop()
			grace, cancel := context.WithTimeout(context.Background(), guardGrace)
			defer cancel()
			if errors.Is(server.Shutdown(grace), context.DeadlineExceeded) {
				server.Close()
			}
			return nil
		}
	}
}

func (s *guardServer) reload(context.Context) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	config, err := s.loadPolicy(s.flags.config)
	if err == nil {
		err = s.guard.Reload(guard.Policy{Config: config})
	}
	if err != nil {
		s.report(diag.All(err, errcode.ArgumentsInvalid)...)
		s.say("the reload failed, and the old policy stays in force")
		return err
	}
	s.say("reloaded the policy: %s", config.Policy.Digest)
	return nil
}

func (s *guardServer) print(runID string, e trace.Event) {
	if s.verbose || strings.HasSuffix(e.Kind, "_refused") || strings.HasSuffix(e.Kind, "_would_block") {
		s.say("%s %s %s", runID, e.Kind, details(e))
	}
}

func (*guardServer) say(format string, args ...any) {
	fmt.Fprintln(stderr, time.Now().UTC().Format(time.RFC3339), diag.Printable(fmt.Sprintf(format, args...)))
}
