package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"touba/internal/diag"
	"touba/supplychain"
)

// A lockReport is what `lock verify --json` prints, and `lock inspect` reads.
type lockReport struct {
	Status      string      `json:"status"`
	Diagnostics []lockDrift `json:"diagnostics"`
	Review      string      `json:"review,omitempty"`
	SignedBy    string      `json:"signed_by,omitempty"`
	Unpinned    []string    `json:"unpinned,omitempty"`
}

type lockDrift struct {
	Code     diag.Code     `json:"code"`
	Severity diag.Severity `json:"severity"`
	Message  string        `json:"message"`
	Path     string        `json:"path"`
}

func lockVerifyCommand(app *app) *cobra.Command {
	var asJSON, strict bool
	var demands supplychain.Demands
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the project against its lock, and the lock's review and signature",
		Long: `Compare the project with its lock, and name every changed, missing or added file.
Nothing is written, and no handler runs. A signature has to be of this lock, but
who made it is checked only against a key or an identity that a flag names.

Exits 0 if all is in order, and 1 if not.`,
		Example: `  touba lock verify
  touba lock verify --strict --require-review --key touba.lock.pub --json
  touba lock verify --profile prod --identity release@example.com --issuer https://accounts.example.com`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			layout, err := app.layout()
			if err != nil {
				return err
			}
			found := supplychain.Verify(layout, demands, lockHost(cmd.Context()))
			problems := app.redacted(found.Diagnostics)
			report := lockReport{Status: "ok", Review: found.Review, SignedBy: found.SignedBy, Unpinned: found.Unpinned}
			counts := map[diag.Severity]int{}
			for _, d := range problems {
				counts[d.Severity]++
				report.Diagnostics = append(report.Diagnostics, lockDrift{d.Code, d.Severity, d.Message, d.File})
			}
			if counts[diag.Error] > 0 {
				report.Status = "error"
			} else if counts[diag.Warning] > 0 {
				report.Status = "warning"
			}
			failed := counts[diag.Error] > 0 || strict && counts[diag.Warning] > 0

			if asJSON {
				printJSON(report)
			} else {
				// Every drift is listed, however many there are.
				for some := range slices.Chunk(problems, maxDiagnostics) {
					app.report(some...)
				}
				printVerdict(layout.Name(layout.Lock), report, counts, failed)
			}
			if failed {
				return exitStatus(exitFailure)
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the status and the diagnostics as JSON")
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on a warning too")
	demandFlags(cmd, &demands)
	app.lockedFileFlags(cmd)
	return cmd
}

func printVerdict(name string, report lockReport, counts map[diag.Severity]int, failed bool) {
	switch {
	case failed:
		fmt.Fprintf(stderr, "%s did not verify: %s, %s\n", name, count(counts[diag.Error], "error"), count(counts[diag.Warning], "warning"))
	case report.SignedBy == "":
		fmt.Fprintf(stdout, "the project matches %s; the signature was not checked\n", name)
	default:
		fmt.Fprintf(stdout, "the project matches %s, signed by %s\n", name, diag.Printable(report.SignedBy))
	}
}
