package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"touba/air"
	"touba/gate/admit"
	"touba/internal/database"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/manifest"
	"touba/secrets"
	"touba/supplychain"
)

func init() { register(secretCommand) }

func secretCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "secret",
		Short:   "Keep the values behind a project's handles; no subcommand prints one",
		Example: "  touba secret set ORDERS_KEY\n  touba secret check",
	}
	cmd.PersistentFlags().StringVar(&app.paths.Secrets, "secrets", "", "the `file` that says where secrets live (default touba.secrets.json)")
	cmd.PersistentFlags().StringVar(&app.paths.Lock, "lock", "", "the lock `file` (default touba.lock.json)")
	return group(cmd, secretSetCommand(app), secretListCommand(app), secretCheckCommand(app),
		secretEditCommand(app, "revoke", "revoked", "Refuse every later use of a handle, in runs under way too", secrets.Revoke),
		secretEditCommand(app, "remove", "removed", "Delete a handle, and its value if that is in the local store", secrets.Remove),
	)
}

func secretSetCommand(app *app) *cobra.Command {
	var expires string
	cmd := &cobra.Command{
		Use:   "set HANDLE",
		Short: "Put a value in the encrypted local store",
		Long: `Put a value in the encrypted local store, and make its handle active. The value
is asked for on a terminal, and otherwise read from standard input, without its
last line end. It is never an argument, which other accounts could see.`,
		Example: "  touba secret set ORDERS_KEY\n  touba secret set ORDERS_KEY --value-stdin --expires-at 2031-03-01T00:00:00Z < key.txt",
		Args:    needs("the handle alone: the value comes from the terminal or from standard input"),
		RunE: func(cmd *cobra.Command, args []string) error {
			layout, err := app.layout()
			if err != nil {
				return err
			}
			var expiry time.Time
			if cmd.Flags().Changed("expires-at") {
				expiry, err = time.Parse(time.RFC3339, expires)
				if err != nil || !expiry.After(time.Now()) {
					return usageError("--expires-at is not a future time, with its zone").Hintf("write, for example, 2031-03-01T00:00:00Z")
				}
			}
			value, err := readSecret()
			if err != nil {
				return usageError("cannot read the value: %v", err).Hintf("give it on standard input")
			}
			if err := database.MakeDir(layout.State()); err != nil {
				return diag.Errorf(errcode.FileUnwritable, "cannot make it: %v", files.Cause(err)).In(layout.Name(layout.State())).Hintf("check the folder's permissions")
			}
			return app.setSecret(layout, args[0], value, expiry)
		},
	}
	cmd.Flags().Bool("value-stdin", false, "read the value from standard input, as is the default without a terminal")
	cmd.Flags().StringVar(&expires, "expires-at", "", "refuse the handle from this `time` on")
	return cmd
}

// setSecret puts a value where the lock expects it if it can, and otherwise says that a new lock is needed.
func (a *app) setSecret(layout *manifest.Layout, handle string, value secrets.Value, expiry time.Time) error {
	paths, pinsOrigins := layout.SecretPaths(), false
	paths.Reserved = layout.OtherSecretOrigins()
	// A lock that does not load refuses every run by itself.
	if lock, err := supplychain.Load(layout); err == nil {
		paths.Pinned, pinsOrigins = lock.SecretOrigins(layout)
		paths.Reserved = append(paths.Reserved, lock.OtherSecretOrigins(layout)...)
	}
	if err := secrets.Set(paths, handle, value, expiry); err != nil {
		return err
	}
	fmt.Fprintln(stdout, "set", handle)
	now, err := secrets.Origins(paths)
	if err == nil && pinsOrigins && now[handle] != paths.Pinned[handle] {
		a.report(diag.Warningf(errcode.SecretNeedsNewLock, "%s now comes from %s, which the lock does not pin, so no locked run can use it", handle, now[handle]).
			In(paths.Name).Hintf("run `touba lock create`, then review and sign the lock"))
	}
	return err
}

func readSecret() (secrets.Value, error) {
	if isTerminal(os.Stdin) {
		fmt.Fprint(stderr, "value (not shown): ")
		defer fmt.Fprintln(stderr)
		data, err := term.ReadPassword(int(os.Stdin.Fd()))
		return secrets.NewValue(string(data)), err
	}
	data, err := io.ReadAll(io.LimitReader(os.Stdin, 1<<20))
	text, _ := files.Text(data) // Storing the value refuses what is not text.
	return secrets.NewValue(strings.TrimSuffix(strings.TrimSuffix(string(text), "\n"), "\r")), err
}

func secretEditCommand(app *app, name, done, short string, edit func(secrets.Paths, string) error) *cobra.Command {
	return &cobra.Command{
		Use:     name + " HANDLE",
		Short:   short,
		Example: "  touba secret " + name + " ORDERS_KEY",
		Args:    needs("a handle: `touba secret list` shows them"),
		RunE: func(_ *cobra.Command, args []string) error {
			layout, err := app.layout()
			if err == nil {
				err = edit(layout.SecretPaths(), args[0])
			}
			if err == nil {
				fmt.Fprintln(stdout, done, args[0])
			}
			return err
		},
	}
}

func secretListCommand(app *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List each handle with its source and its status",
		Example: "  touba secret list --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, vault, err := app.openSecrets()
			if err != nil {
				return err
			}
			list, err := vault.List()
			switch {
			case err != nil:
				return err
			case asJSON:
				printJSON(map[string]any{"secrets": list})
			case len(list) == 0:
				fmt.Fprintln(stderr, "no secrets")
			default:
				printSecrets(list)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printSecrets(list []secrets.Secret) {
	w := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "HANDLE\tSOURCE\tSTATUS\tEXPIRES")
	for _, s := range list {
		expires := "-"
		if !s.ExpiresAt.IsZero() {
			expires = s.ExpiresAt.Format(time.RFC3339)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", s.Handle, s.Source, s.Status, expires)
	}
	w.Flush()
}

func secretCheckCommand(app *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check [HANDLE...]",
		Short: "Check that handles can be used",
		Long: `Check that handles can be used: those that are named, or else all that the
manifest, the flow policy and the secrets file name. In a locked project, each
must also come from where the lock says. Exits 1 if one cannot be used.`,
		Example: "  touba secret check\n  touba secret check ORDERS_KEY --json",
		RunE: func(_ *cobra.Command, handles []string) error {
			layout, vault, err := app.openSecrets()
			if err != nil {
				return err
			}
			if layout.Locked() {
				lock, err := supplychain.Load(layout)
				if err != nil {
					return err
				}
				lock.EnforceSecrets(layout, vault, nil)
			}
			list, err := vault.List()
			if err == nil && len(handles) == 0 {
				handles, err = handlesInUse(layout, list)
			}
			if err != nil {
				return err
			}
			var problems diag.List
			for _, handle := range handles {
				if _, err := vault.Resolve(handle); err != nil {
					problems = append(problems, diag.All(err, errcode.ProjectInvalid)...)
				} else if slices.ContainsFunc(list, func(s secrets.Secret) bool { return s.Handle == handle && s.Short }) {
					problems = append(problems, diag.Warningf(errcode.SecretValueShort, "the value of %s is so short that other data will be taken for it, and refused", handle).
						Hintf("use eight characters or more"))
				}
			}
			if asJSON {
				printJSON(map[string]any{"ok": !problems.Failed(), "diagnostics": diagnosticsJSON(problems)})
			} else if app.report(problems...); !problems.Failed() {
				fmt.Fprintln(stdout, count(len(handles), "secret"), "can be used")
			}
			if problems.Failed() {
				return exitStatus(exitFailure)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&app.paths.Manifest, "manifest", "", "the manifest `file` (default touba.manifest.json)")
	return cmd
}

func handlesInUse(l *manifest.Layout, listed []secrets.Secret) (handles []string, err error) {
	data, err := manifest.ReadFile(l)
	if err != nil {
		return nil, err
	}
	m, err := manifest.Load(l, data)
	if err != nil {
		return nil, err
	}
	handles = m.Handles()
	for _, s := range listed {
		handles = append(handles, s.Handle)
	}
	slices.Sort(handles)
	return slices.Compact(handles), nil
}

func (a *app) openSecrets() (*manifest.Layout, *secrets.Vault, error) {
	layout, err := a.layout()
	if err != nil {
		return nil, nil, err
	}
	// List and Resolve report the same failure, and say which handles it concerns.
	vault, _ := admit.OpenSecrets(layout)
	return layout, vault, nil
}

// redacted returns copies of diagnostics without the project's secrets, since they quote files where someone may have pasted one.
func (a *app) redacted(problems diag.List) (copies diag.List) {
	if len(problems) == 0 {
		return nil
	}
	_, vault, err := a.openSecrets()
	if err != nil {
		return problems // There is no project.
	}
	for _, d := range problems {
		own := *d
		own.Notes = slices.Clone(d.Notes)
		own.Redact(vault)
		copies = append(copies, &own)
	}
	return copies
}

// refuseSecretsIn refuses files that hold the value of one of the project's secrets. One that is absent holds none.
func refuseSecretsIn(l *manifest.Layout, paths ...string) (err error) {
	for _, path := range paths {
		data, _ := files.Read(path, air.MaxSize)
		err = cmp.Or(err, refuseSecretsInData(l, l.Name(path), data))
	}
	return err
}

// refuseSecretsInData refuses data that holds the value of a secret, before it is written to a file that users commit.
func refuseSecretsInData(l *manifest.Layout, name string, data []byte) error {
	vault, err := admit.OpenSecrets(l)
	if err != nil {
		return err
	}
	return vault.CheckCommitted(name, data)
}
