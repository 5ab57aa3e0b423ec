package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"touba/cmd/touba/internal/identity"
	"touba/internal/diag"
	"touba/supplychain"
)

func lockReviewCommand(app *app) *cobra.Command {
	var approve, reject bool
	var reviewer, role string
	var evidence []string
	cmd := &cobra.Command{
		Use:   "review --approve|--reject",
		Short: "Record in the lock that it was approved or rejected",
		Long: `Record a verdict on a lock that matches the project. It is void once the lock's
content, its platforms' pins or an evidence file changes. A second reviewer with
the same verdict joins the first.

A review is a claim: sign the lock afterwards, so that it cannot be forged.`,
		Example: `  touba lock review --approve
  touba lock review --approve --role security --evidence reviews/41.md --evidence validation_report=reviews/41.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if approve == reject {
				return usageError("a review needs one verdict").Hintf("give either --approve or --reject")
			}
			layout, err := app.layout()
			if err != nil {
				return err
			}
			verdict := supplychain.Verdict{Approved: approve, At: time.Now(), Evidence: map[string]string{}}
			if verdict.Reviewer, err = identity.Actor(reviewer); err != nil {
				return err
			}
			verdict.Reviewer.Role = role
			for _, given := range evidence {
				kind, path, _ := strings.Cut(given, "=")
				if !slices.Contains([]string{"review_note", "validation_report", "change_request"}, kind) {
					kind, path = "review_note", given
				}
				verdict.Evidence[path] = kind
			}
			if err := refuseSecretsInData(layout, layout.Name(layout.Lock), []byte(reviewer+"\n"+role)); err != nil {
				return err
			}
			warnings, err := supplychain.Review(layout, verdict, lockHost(cmd.Context()))
			if err != nil {
				return err
			}
			app.report(warnings...)
			outcome := "rejected"
			if approve {
				outcome = "approved"
			}
			fmt.Fprintf(stdout, "%s is %s by %s\n", layout.Name(layout.Lock), outcome, diag.Printable(verdict.Reviewer.ID))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&approve, "approve", false, "approve the lock")
	flags.BoolVar(&reject, "reject", false, "reject the lock, which then fails every check")
	flags.Var(filledFlag{&reviewer}, "reviewer", "the reviewer, as `[human:|ci:|tool:]ID` (default: the CI job, or the account)")
	flags.Var(filledFlag{&role}, "role", "the reviewer's `role`")
	flags.StringArrayVar(&evidence, "evidence", nil, "a file of the project, as `[review_note=|validation_report=|change_request=]FILE`; may be repeated")
	app.lockedFileFlags(cmd)
	return cmd
}
