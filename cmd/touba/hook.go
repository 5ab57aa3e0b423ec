package main

import (
	"errors"

	"github.com/spf13/cobra"

	"touba/guard/host"
	"touba/internal/diag"
)

func init() { register(hookCommand) }

// exitBlocked is the one status by which a hook stops Claude Code. It is also that of a usage error.
const exitBlocked = 2

func hookCommand(app *app) *cobra.Command {
	var link string
	var shell bool
	cmd := &cobra.Command{
		Use:   "hook --link FILE [--shell -- SCRIPT]",
		Short: "Pass one of Claude Code's events or shell commands to its guard",
		Long: "Pass the event on standard input to the guard, and print its reply. Any failure exits 2, which blocks.\n" +
			"`touba guard claude` has Claude Code run this command; there is nothing to set up.",
		Example: "  touba hook --link link.json < event.json",
		RunE: func(cmd *cobra.Command, args []string) error {
			if link == "" || shell && len(args) != 1 || !shell && len(args) != 0 {
				return usageError("`touba hook` takes --link, and one script with --shell").Hintf("start Claude Code with `touba guard claude`, which runs this command for it")
			}
			var status int
			var err error
			if shell {
				status, err = host.ClaudeShell(cmd.Context(), link, args[0], cmd.OutOrStdout())
			} else {
				status, err = relayHook(cmd, link)
			}
			if problem, ok := errors.AsType[*diag.Diagnostic](err); ok {
				app.report(problem)
			}
			return exitStatus(status)
		},
	}
	cmd.Flags().StringVar(&link, "link", "", "the `file` with the guard's address and token")
	cmd.Flags().BoolVar(&shell, "shell", false, "run a script of Claude Code's in the guard's sandbox")
	return cmd
}

// relayHook passes the event on standard input to the guard, and prints the reply.
// Every failure gives the blocking status, because Claude Code runs the tool after any other.
func relayHook(cmd *cobra.Command, link string) (status int, err error) {
	reply, err := host.ClaudeHook(cmd.Context(), link, cmd.InOrStdin())
	if err != nil {
		return exitBlocked, err
	}
	if _, err := cmd.OutOrStdout().Write(reply); err != nil {
		return exitBlocked, err
	}
	return 0, nil
}
