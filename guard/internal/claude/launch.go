package claude

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// A probe is what has been heard from the client that checks the launch.
type probe struct {
	// prefix is the one that the client's children inherit.
	prefix         string
	started, ended bool
}

func (h *Host) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, h.Client, append(h.arguments(), args...)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = h.Dir, h.environment(), hookTimeout
	return cmd
}

// Check refuses a launch in which Bash could not be confined or hooks would not fire.
//
// The client drops a settings file that it does not understand without a word,
// so it is started once with no prompt. It then loads neither the user's settings
// nor the project's, whose hooks would run with nobody asked.
func (h *Host) Check(ctx context.Context) error {
	if err := h.loadChanges(); err != nil {
		return err
	}
	fmt.Fprint(os.Stderr, h.changesNotice())
	if err := h.checkShell(ctx); err != nil {
		return err
	}
	heard := new(probe)
	listen := func(p *probe) error { return h.inTurn(ctx, func() error { h.probe = p; return nil }) }
	if err := listen(heard); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	output, failure := h.command(limited, "--setting-sources=", "--init-only").CombinedOutput()
	if err := listen(nil); err != nil {
		return err
	}
	var problem *diag.Diagnostic
	switch {
	case failure != nil:
		problem = diag.Errorf(errcode.ClaudeHooksInactive, "Claude Code did not pass its trial start: %v: %.500s", failure, strings.TrimSpace(string(output)))
	case !heard.started || !heard.ended:
		problem = diag.Errorf(errcode.ClaudeHooksInactive, "Claude Code did not run the guard's hooks")
	case heard.prefix != h.places.own("shell"):
		problem = diag.Errorf(errcode.ClaudeHooksInactive, "Claude Code would start Bash outside the sandbox, since something overrides %s", prefixVariable)
	default:
		return nil
	}
	return problem.Hintf("use Claude Code %s or later, and check that managed settings allow hooks from --settings", TestedVersion)
}

// TestedVersion is the release of Claude Code that the tests run.
const TestedVersion = "2.1.358"

// Run gives the terminal to the client, and returns its exit status.
func (h *Host) Run(ctx context.Context) (int, error) {
	cmd := h.command(ctx, h.Args...)
	h.ran = true
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The guard outlasts the client. The terminal sends SIGINT and SIGQUIT to both.
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	defer close(signals)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return 0, diag.Errorf(errcode.ClaudeLaunchRefused, "cannot start Claude Code: %v", err).Hintf("name its executable with --claude")
	}
	go func() {
		for s := range signals {
			if s == syscall.SIGTERM || s == syscall.SIGHUP {
				_ = cmd.Process.Signal(s) // It may have ended.
			}
		}
	}()
	if err := cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return 0, diag.Errorf(errcode.ClaudeLaunchRefused, "cannot wait for Claude Code: %v", err).Hintf("check whether it still runs")
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
