package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"touba/runner"
	"touba/supplychain"
)

// trustFlags adds the flags with which `run`, `resume` and `serve` say what they demand of the lock.
func trustFlags(cmd *cobra.Command, t *runner.Trust) {
	cmd.Flags().BoolVar(&t.Unlocked, "unlocked", false, "act as if there were no lock; the trace says so")
	demandFlags(cmd, &t.Demands)
}

// demandFlags adds the flags that those commands share with the guards and `lock verify`.
func demandFlags(cmd *cobra.Command, d *supplychain.Demands) {
	cmd.Flags().Var(profileFlag{&d.Production}, "profile", "`prod` demands a reviewed, signed and fully pinned lock, sandboxes, and a program's entries and budgets")
	flags, s := cmd.Flags(), &d.Signer
	flags.BoolVar(&d.Review, "require-review", false, "demand an approved review")
	flags.Var(filledFlag{&s.Key}, "key", "demand a signature by the PEM public key in this `file`")
	flags.Var(filledFlag{&s.Identity}, "identity", "demand a keyless signature by exactly this `identity`")
	flags.Var(filledFlag{&s.Issuer}, "issuer", "the `URL` of the identity's OIDC issuer")
	sigstoreFlags(cmd, &s.Sigstore)
	cmd.MarkFlagsRequiredTogether("identity", "issuer")
	cmd.MarkFlagsMutuallyExclusive("key", "identity")
}

func sigstoreFlags(cmd *cobra.Command, s *supplychain.Sigstore) {
	flags := cmd.Flags()
	flags.Var(filledFlag{&s.TrustedRoot}, "trusted-root", "Sigstore's trusted_root.json as a `file` (default: fetched from the TUF repository)")
	flags.Var(filledFlag{&s.TUFMirror}, "tuf-mirror", "the `URL` of Sigstore's TUF repository (default: the public one)")
	flags.Var(filledFlag{&s.TUFRoot}, "tuf-root", "the root.json `file` of a TUF repository of your own")
}

// A filledFlag refuses a blank value, so that an unset variable in `--key "$KEY"` never turns a check off.
type filledFlag struct{ value *string }

func (f filledFlag) String() string { return *f.value }
func (f filledFlag) Type() string   { return "string" }

func (f filledFlag) Set(value string) error {
	switch {
	case strings.TrimSpace(value) == "":
		return errors.New("it is blank")
	case *f.value != "":
		return errors.New("it is given twice")
	}
	*f.value = value
	return nil
}

type profileFlag struct{ production *bool }

func (f profileFlag) String() string { return "" }
func (f profileFlag) Type() string   { return "string" }

func (f profileFlag) Set(value string) error {
	if value != "prod" {
		return errors.New("the only profile is prod")
	}
	*f.production = true
	return nil
}
