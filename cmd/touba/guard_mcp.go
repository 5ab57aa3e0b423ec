package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"touba/gate"
	"touba/guard"
	"touba/guard/host"
	"touba/internal/access"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/secrets"
	"touba/trace"
	"touba/trace/event"
)

func init() { registerGuard(guardMCPCommand) }

// An mcpGateway is one run of `guard mcp`. It listens, and logs, as `guard serve` does.
type mcpGateway struct {
	guardServer
	trajectory    string
	cleanSessions bool
	// shares is the folder in which gateways show that they use a lasting trajectory, and reset the command that clears it.
	shares, reset string
	gate          gate.Gate
}

func guardMCPCommand(app *app) *cobra.Command {
	s := &mcpGateway{guardServer: guardServer{app: app}}
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the manifest's MCP servers as one, behind the policy, the sandbox and the lock",
		Long: `Be an MCP server on standard input and output, or with --listen on streamable
HTTP at /mcp. Each server of the manifest's "mcp_servers" runs in the sandbox, and
its tool TOOL is offered as SERVER__TOOL. Every tool, prompt and resource is
decided by the flow policy.

All sessions share one label, which outlasts a restart, until "touba guard reset".
Give each client a --trajectory of its own to keep their labels apart.

Any address but loopback needs a token, from --token-file or $` + guardTokenVariable + `.`,
		Example: "  touba -C ~/project guard mcp --accept-narrowing\n  touba guard mcp --listen 127.0.0.1:8788",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case s.tokenFile != "" && s.address == "":
				return usageError("--token-file goes with --listen").Hintf("standard input needs no token")
			case s.cleanSessions && s.trajectory != "":
				return usageError("--clean-sessions keeps no label, and --trajectory names one to keep").Hintf("give only one of them")
			case len(s.trajectory) > 100:
				return usageError("--trajectory has more than 100 bytes").Hintf("choose a shorter name")
			}
			return s.run(cmd.Context())
		},
	}
	s.addFlags(cmd, "serve HTTP at this `address`; port 0 picks a free one")
	cmd.Flags().Var(filledFlag{&s.trajectory}, "trajectory", "keep the label under this `name`, apart from that of other gateways")
	cmd.Flags().BoolVar(&s.cleanSessions, "clean-sessions", false, "start each session with a clean label, even if its client keeps the conversation")
	showStderrFlag(cmd, &s.gate.ShowStderr)
	return cmd
}

func (s *mcpGateway) run(ctx context.Context) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A client that has gone away is noticed by the end of its input.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	var token secrets.Value
	var listener net.Listener
	if s.address != "" {
		if token, err = s.token(); err != nil {
			return err
		}
		if listener, err = s.listen(token); err != nil {
			return err
		}
		defer listener.Close()
	}
	if err := s.open(ctx); err != nil {
		return err
	}
	defer s.guard.Close()
	defer s.gate.Close()
	defer stop() // What closing the gate interrupts is no failure to report.
	var lasting string
	if !s.cleanSessions {
		lasting = host.GatewayTrajectory(s.trajectory)
	}
	g := host.NewGateway(ctx, host.GatewayOptions{
		Gate: &s.gate, Guard: s.guard, Trajectory: lasting, Reset: s.reset, Version: version(), Report: s.report,
		Began: func(runID string) { s.say("a session has the trajectory %s", runID) },
	})
	if lasting != "" {
		share, err := g.Join(ctx, s.shares)
		if err != nil {
			return cannotWrite(s.shares, err)
		}
		defer share.Close()
	}
	if listener == nil {
		if err := g.ServeStream(ctx, os.Stdin, os.Stdout); err != nil {
			return diag.Errorf(errcode.ServeFailed, "the connection to the client broke: %v", err).Hintf("start the gateway again")
		}
		return nil
	}

	routes := http.NewServeMux()
	routes.Handle("/mcp", access.Protect(token.Reveal(), g.Handler()))
	// An answer streams for as long as its call takes, so only the headers have a deadline.
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	s.say("listening on http://%s/mcp", listener.Addr())
	if err := server.Serve(listener); ctx.Err() == nil {
		return diag.Errorf(errcode.ServeFailed, "%v", err).Hintf("start the gateway again")
	}
	return nil
}

// open starts the guard, and the gate on the same admitted project.
func (s *mcpGateway) open(ctx context.Context) error {
	config, err := s.loadPolicy(s.flags.config)
	if err != nil {
		// A client starts the gateway in a folder of its own choice.
		if _, absent := os.Lstat(s.inProject("appa.toml")); absent != nil && s.flags.config == "" {
			return diag.From(err, errcode.ArgumentsInvalid).Hintf("name the project's folder with -C, or draft a policy with `touba mcp import SERVER --policy`")
		}
		return err
	}
	s.flags.notify = s.print
	options, err := s.guardOptions(&s.flags)
	if err != nil {
		return err
	}
	options.Gateway = new(guard.GatewayOptions)
	if s.tokenFile != "" {
		options.Gateway.TokenFile = s.inProject(s.tokenFile)
	}
	s.guard, err = guard.Open(guard.Policy{Config: config}, options)
	if err != nil {
		return err
	}
	p, g := s.guard.Project(), &s.gate
	g.Manifest, g.Policies, g.Snapshots, g.Secrets = p.Manifest, p.Policies, p.Snapshots, p.Secrets
	if p.Lock == nil {
		s.say("no lock is enforced, so each server is taken as it is now; `touba lock create` pins them")
	}
	s.shares = filepath.Join(p.State, "mcp-trajectories")
	s.reset = resetCommandLine(p.Layout, p.State, s.trajectory)
	provenance := p.DescribeLock()
	// This run lasts too, so that `touba trace last` still shows the sessions' run after a restart.
	// It holds no label, so one that this policy cannot continue gives way to a new one.
	servers := s.guard.Trajectory("mcp:servers")
	if _, err := servers.Label(ctx); err != nil {
		servers = s.guard.Trajectory("mcp:servers:" + rand.Text())
	}
	g.Trace = &notes{to: servers}
	g.Trace.Record(trace.Draft{Data: event.GatewayStarted.With(provenance)})
	s.say("the servers' starts and connections are traced as %s", servers.RunID())
	if s.flags.observe {
		s.say("observing: the policy blocks nothing, while the sandbox and the lock still hold")
	}
	return nil
}

// notes keeps the gate's events in a trajectory of their own, since a server belongs to no one session.
type notes struct {
	to *guard.Trajectory

	mu sync.Mutex
	// failure is the first write that failed. The trace then has a gap, so no server starts or connects any more.
	failure error
}

func (n *notes) Record(e trace.Draft) {
	err := n.to.Note(context.Background(), e.Without(event.Call{}))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failure = cmp.Or(n.failure, err)
}

func (n *notes) Sync() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failure
}
