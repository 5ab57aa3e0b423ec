package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"touba/flow/trajectory"
	"touba/gate/admit"
	"touba/gate/consult"
	"touba/guard/host"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/jsonenc"
)

func init() { register(replayCommand) }

// exitCannotRun takes priority over the status of a mismatch, because it means that something was not tested at all.
const exitCannotRun = 2

type replayFlags struct {
	config, log                     string
	verbose, asJSON, live, unlocked bool
}

func replayCommand(app *app) *cobra.Command {
	var flags replayFlags
	cmd := &cobra.Command{
		Use:   "replay [--config FILE] PATH...",
		Short: "Test a flow policy against written traces of tool calls",
		Long: `Replay each trace on a fresh trajectory, and compare every decision with its
"expect" line. A folder stands for each *.appa file below it.

No tool runs. A stand-in approves for every authority and passes every sanitizer's
input on. Annotators and membership sources are really asked; commands run in the sandbox.

Exit status: 0 if all pass, 1 for a mismatch, 2 if a step cannot run, a trace has a
syntax error, none is found, or the policy is refused.`,
		Example: "  touba replay --config appa.toml policy-tests/",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			status, err := app.replay(ctx, &flags, paths)
			if err != nil {
				app.report(diag.All(err, errcode.ArgumentsInvalid)...)
				return exitStatus(exitCannotRun)
			}
			if status != 0 {
				return exitStatus(status)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&flags.config, "config", "", "the policy's `file` (default appa.toml)")
	cmd.Flags().BoolVarP(&flags.verbose, "verbose", "v", false, "print each step that passes")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print a line of JSON for each step, and one that sums up")
	cmd.Flags().BoolVar(&flags.live, "live-remedies", false, "ask the real authorities and sanitizers")
	cmd.Flags().StringVar(&flags.log, "log", "", "append each question and its answer to this `file`, as lines of JSON")
	cmd.Flags().BoolVar(&flags.unlocked, "unlocked", false, "run the policy's commands as they are now, whatever the lock pins")
	return cmd
}

func (a *app) replay(ctx context.Context, flags *replayFlags, paths []string) (status int, err error) {
	config, err := a.loadPolicy(flags.config)
	if err != nil {
		return 0, err
	}
	project, err := admit.Admit(ctx, admit.Options{Purpose: admit.Replay, Layout: a.workingLayout(), Policy: config, Unlocked: flags.unlocked})
	a.report(project.Warnings()...)
	if err != nil {
		return 0, err
	}
	defer project.Close()
	traces, problems := host.ReadReplays(a.paths.Dir, paths)
	for _, problem := range problems {
		fmt.Fprintln(stderr, diag.Printable(problem.Error()))
	}
	if problems != nil {
		return exitCannotRun, nil
	}

	options := consult.Options{Launcher: project.Launcher(false), Vault: project.Secrets, Review: reviewAtTerminal}
	if flags.log != "" {
		log, err := os.OpenFile(a.inProject(flags.log), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return 0, diag.Errorf(errcode.FileUnwritable, "cannot open it: %v", files.Cause(err)).In(flags.log).Hintf("name a file in a folder that you can write")
		}
		defer log.Close()
		options.Log = func(r consult.Record) error {
			_, err := log.Write(jsonLine(r))
			return err
		}
	}
	client := consult.New(&config.Externals, options)

	var passed, failed, couldNotRun int
	for _, trace := range traces {
		results := host.Replay(ctx, config.Policy, client, trace, flags.live)
		switch last := results[len(results)-1]; {
		case last.Passed():
			passed++
		case last.Failed():
			failed++
		default:
			couldNotRun++
		}
		printReplay(flags, results)
	}
	if flags.asJSON {
		stdout.Write(jsonLine(map[string]int{"files": len(traces), "ok": passed, "failed": failed, "cannot_run": couldNotRun}))
	} else {
		fmt.Fprintf(stdout, "%s: %d ok, %d failed, %d could not run\n", count(len(traces), "file"), passed, failed, couldNotRun)
	}
	if couldNotRun > 0 {
		return exitCannotRun, nil
	}
	return min(failed, exitFailure), nil
}

// inProject resolves a path of the command line against -C.
func (a *app) inProject(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(a.paths.Dir, path)
}

func jsonLine(value any) []byte {
	return append(jsonenc.Must(value), '\n')
}

func printReplay(flags *replayFlags, results []host.ReplayResult) {
	say := func(format string, args ...any) { fmt.Fprintln(stdout, diag.Printable(fmt.Sprintf(format, args...))) }
	for _, r := range results {
		if r.Passed() && r.Detail != "" {
			// A typo in a test's arguments also gives a denial, which must not be mistaken for the one that the test is about.
			fmt.Fprintln(stderr, diag.Printable(fmt.Sprintf("%s:%d: note: denied before any rule was tested: %s", r.File, r.Line, r.Detail)))
		}
		switch {
		case flags.asJSON:
			stdout.Write(jsonLine(r))
		case r.CouldNotRun():
			say("%s:%d: %s: cannot run: %s", r.File, r.Line, r.Tool, r.Detail)
		case r.Failed():
			say("%s:%d: %s: got %s, want %s", r.File, r.Line, r.Tool, r.Got, r.Want)
			for line := range strings.Lines(r.Feedback) {
				say("    %s", strings.TrimSuffix(line, "\n"))
			}
		case flags.verbose && r.Accepted:
			say("ok    %s:%d %s %s (after accepting the narrowing)", r.File, r.Line, r.Tool, r.Want)
		case flags.verbose:
			say("ok    %s:%d %s %s", r.File, r.Line, r.Tool, r.Want)
		}
	}
	switch last := results[len(results)-1]; {
	case flags.asJSON:
	case last.Passed():
		say("ok    %s", last.File)
	default:
		say("FAIL  %s", last.File)
	}
}

// reviewAtTerminal shows a person the whole question, and approves only if they type "yes" or "y".
func reviewAtTerminal(ctx context.Context, q trajectory.Question) (approved bool, reason string, err error) {
	if !isTerminal(os.Stdin) {
		return false, "", errors.New("standard input is not a terminal")
	}
	fmt.Fprintf(stderr, "%s is asked to approve:\n  %s\nApprove? [yes/no] ", q.Name, diag.Printable(string(q.Artifact)))
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-typed:
		return line == "yes" || line == "y", "", nil
	case <-ctx.Done():
		return false, "", ctx.Err()
	}
}
