package main

import (
	"context"

	"github.com/spf13/cobra"

	"touba/air"
	"touba/gate"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/mcpdef"
	"touba/manifest"
	"touba/runner"
	"touba/secrets"
	"touba/supplychain"
	"touba/trace"
)

func init() { register(mcpCommand) }

func mcpCommand(app *app) *cobra.Command {
	return group(&cobra.Command{
		Use:     "mcp",
		Short:   "Draft tools, bindings and contracts from what an MCP server offers",
		Example: "  touba mcp import files\n  touba mcp import files --policy",
	}, mcpImportCommand(app))
}

func showStderrFlag(cmd *cobra.Command, show *bool) {
	cmd.Flags().BoolVar(show, "show-stderr", false, "show the end of a failed MCP server's standard error")
}

func needServers(l *manifest.Layout, m *manifest.Manifest) error {
	if len(m.Servers) > 0 {
		return nil
	}
	return diag.Errorf(errcode.McpServerUnknown, "the project has no MCP server").In(l.Name(l.Manifest)).
		Hintf(`add one under "mcp_servers", such as "files": {"command": "node", "args": ["node_modules/PACKAGE/dist/index.js"], "grants": []}`)
}

// surveyServer starts an MCP server as it is now, in the sandbox with the manifest's grants, and returns what it offers. No tool is called.
func surveyServer(ctx context.Context, l *manifest.Layout, m *manifest.Manifest, name string, showStderr bool) (*mcpdef.Server, error) {
	g := &gate.Gate{Manifest: m, Trace: noTrace{}, ShowStderr: showStderr}
	var err error
	if g.Secrets, err = secrets.Open(runner.SecretPaths(l)); err != nil {
		return nil, err
	}
	if g.Policies, err = m.Policies(new(air.Program)); err != nil {
		return nil, err
	}
	if err := trace.MakeStateDir(l.State()); err != nil {
		return nil, cannotWrite(l.Name(l.State()), err)
	}
	if g.Snapshots, err = supplychain.TakeSnapshots(l, m, nil); err != nil {
		return nil, err
	}
	defer g.Snapshots.Close()
	defer g.Close()
	g.UseTemporaryHomes()
	offer, err := g.Survey(ctx, name)
	if err != nil {
		return nil, err
	}
	return offer.Pinned, nil
}

// noTrace is for a survey, which is no run.
type noTrace struct{}

func (noTrace) Record(trace.Event) {}
func (noTrace) Sync() error        { return nil }
