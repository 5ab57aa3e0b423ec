package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"touba/cmd/touba/internal/identity"
	"touba/internal/diag"
	"touba/internal/files"
	"touba/supplychain"
	"touba/trace"
)

func lockKeygenCommand(app *app) *cobra.Command {
	var private, public string
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make a key pair for signing locks",
		Long: `Make an ECDSA P-256 key pair as PEM files. It never overwrites one.

The private key is not encrypted. By default it goes into .touba/, which no
handler can read and git ignores; keep a copy wherever you keep secrets.`,
		Example: "  touba lock keygen\n  touba lock keygen --private ~/keys/release.key --public release.pub",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			layout, err := app.layout()
			if err != nil {
				return err
			}
			if private == "" {
				if err := trace.MakeStateDir(layout.State()); err != nil {
					return files.CannotWrite(layout.Name(layout.State()), err)
				}
				private = layout.Name(filepath.Join(layout.State(), "lock.key"))
			}
			public = cmp.Or(public, "touba.lock.pub")
			privateKey, publicKey, err := supplychain.GenerateKey()
			if err != nil {
				return files.CannotWrite(private, err)
			}
			if err := identity.WriteKey(inProject(layout, private), private, privateKey, 0o600); err != nil {
				return err
			}
			if err := identity.WriteKey(inProject(layout, public), public, publicKey, 0o644); err != nil {
				return errors.Join(err, os.Remove(inProject(layout, private)))
			}
			layout.Remember(private)
			fmt.Fprintf(stdout, "wrote the private key %s and the public key %s\n", private, public)
			return nil
		},
	}
	cmd.Flags().Var(filledFlag{&private}, "private", "the private key's `file` (default .touba/lock.key)")
	cmd.Flags().Var(filledFlag{&public}, "public", "the public key's `file` (default touba.lock.pub)")
	return cmd
}

func lockSignCommand(app *app) *cobra.Command {
	var o supplychain.SignOptions
	var keyless bool
	cmd := &cobra.Command{
		Use:   "sign --key FILE | --keyless",
		Short: "Sign the lock, with a key or as a CI job",
		Long: `Sign the whole lock, review included, and write a Sigstore bundle beside it.
The project has to match the lock.

--key needs no network. An encrypted key's password is read from TOUBA_KEY_PASSWORD.

--keyless trades an OIDC token for a certificate, and enters the signature, with
the signer's identity and the lock's digest, in a transparency log that is public
by default. The token is SIGSTORE_ID_TOKEN, or that of a GitHub Actions job.`,
		Example: "  touba lock sign --key .touba/lock.key\n  touba lock sign --keyless",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if keyless == (o.Key != "") {
				return usageError("signing needs one signer").Hintf("give either --key FILE or --keyless")
			}
			layout, err := app.layout()
			if err != nil {
				return err
			}
			o.Password, o.Token, o.Host = os.Getenv("TOUBA_KEY_PASSWORD"), identity.JobToken, lockHost(cmd.Context())
			signature, err := supplychain.Sign(cmd.Context(), layout, o)
			if err != nil {
				return err
			}
			app.report(signature.Warnings...)
			fmt.Fprintf(stdout, "wrote %s, signed by %s\n", signature.File, diag.Printable(signature.SignedBy))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(filledFlag{&o.Key}, "key", "sign with the PEM private key in this `file`")
	flags.BoolVar(&keyless, "keyless", false, "sign as the CI job, through Sigstore")
	flags.Var(filledFlag{&o.SigningConfig}, "signing-config", "the `file` that names Sigstore's services (default: fetched from the TUF repository)")
	sigstoreFlags(cmd, &o.Sigstore)
	for _, name := range []string{"signing-config", "trusted-root", "tuf-mirror", "tuf-root"} {
		cmd.MarkFlagsMutuallyExclusive("key", name)
	}
	app.lockedFileFlags(cmd)
	return cmd
}
