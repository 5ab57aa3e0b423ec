package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"touba/air"
	"touba/cmd/touba/internal/describe"
	"touba/flow/appa"
	"touba/flow/trajectory"
	"touba/gate/admit"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
)

// A policyReport is what `describe --config` prints.
type policyReport struct {
	Status string `json:"status"`
	describe.Policy
	Diagnostics []diagnosticJSON `json:"diagnostics"`
}

// A policyProject is a flow policy, with the project that grants its commands.
type policyProject struct {
	config *appa.Config
	layout *manifest.Layout
	// manifest is nil unless the policy has a command.
	manifest *manifest.Manifest
}

// inspectPolicy loads the policy that --config names, to describe it. It checks no lock, and starts nothing.
func (a *app) inspectPolicy(name string) (*policyProject, error) {
	config, err := a.loadPolicy(name)
	if err != nil {
		return nil, err
	}
	project, err := admit.Admit(context.Background(), admit.Options{Purpose: admit.Describe, Layout: a.workingLayout(), Policy: config})
	if err != nil {
		return nil, err
	}
	config.Warnings = project.Warnings()
	return &policyProject{config: config, layout: project.Layout, manifest: project.Manifest}, nil
}

// describePolicy loads a flow policy and lists what it covers. With check it
// also warns of contracts that never match or never pass. It asks no outside part.
func describePolicy(app *app, config string, check, asJSON, asHTML bool) error {
	project, err := app.inspectPolicy(config)
	if err != nil && asJSON {
		printJSON(policyReport{Status: "refused", Diagnostics: diagnosticsJSON(diag.All(err, errcode.ArgumentsInvalid))})
		return exitStatus(exitFailure)
	} else if err != nil {
		return err
	}
	warnings := project.config.Warnings
	if check {
		warnings = slices.Concat(warnings, project.config.Check(), project.checkCommands())
	}
	report := project.report()
	if asJSON {
		report.Diagnostics = diagnosticsJSON(warnings)
		printJSON(report)
		return nil
	}
	if asHTML {
		app.report(warnings...)
		return printPage(report.HTML(project.config.Policy, warnings))
	}
	report.print()
	app.report(warnings...)
	if check {
		fmt.Fprintf(stdout, "the policy loads, with %s\n", count(len(warnings), "warning"))
	}
	return nil
}

// checkCommands warns of each command whose code cannot be found or pinned.
func (p *policyProject) checkCommands() (warnings diag.List) {
	for _, b := range p.config.Externals.Sorted() {
		if b.Command == nil {
			continue
		}
		if _, err := p.manifest.Code(manifest.PartRef(b.Service)); err != nil {
			problem := diag.From(err, errcode.ArgumentsInvalid)
			warnings = append(warnings, diag.Warningf(problem.Code, "the %s will give no answer: %s", b.Service, problem.Message).At(b.Place).
				Hintf("a command runs in the folder of the file that binds it, and its code lies in the project"))
		}
	}
	return warnings
}

func (p *policyProject) report() *policyReport {
	policy := p.config.Policy
	r := &policyReport{Status: "ok", Policy: describe.Policy{
		File: p.layout.Name(p.config.Files[0].Path), Digest: policy.Digest,
		TrustChain: policy.Chain.Names(), Start: policy.Start.Describe(policy.Chain),
	}}
	for _, file := range p.config.Files[1:] {
		r.Batteries = append(r.Batteries, p.layout.Name(file.Path))
	}
	for _, name := range slices.Sorted(maps.Keys(policy.Audiences)) {
		r.Audiences = append(r.Audiences, name+" from "+strings.Join(policy.Audiences[name], ", "))
	}
	tools, rest := policy.Tools, "refused"
	if policy.Wildcard != nil {
		tools, rest = append(slices.Clip(tools), policy.Wildcard), "annotated by "+policy.Wildcard.Annotator.Name
	}
	ids := map[string]bool{}
	for _, tool := range tools {
		r.Contracts = append(r.Contracts, describe.Contract{
			Name: tool.Written, IDs: tool.IDs, Place: diag.Place{File: tool.Place.File, Line: tool.Place.Line}.String(), Rules: p.rules(tool),
		})
		for _, id := range tool.IDs {
			ids[id] = true
		}
	}
	r.Coverage = fmt.Sprintf("%s for %s; any other call is %s", count(len(policy.Tools), "contract"), count(len(ids), "tool"), rest)

	for _, b := range p.config.Externals.Sorted() {
		r.Parts = append(r.Parts, describe.Part{Kind: b.Service.Kind.ServiceType(), Name: b.Service.Name, Via: p.via(b)})
	}
	for _, a := range policy.Authorities {
		if p.config.Externals.Bindings[appa.Service{Kind: trajectory.AskAuthority, Name: a.Name}] == nil {
			r.Parts = append(r.Parts, describe.Part{Kind: trajectory.AskAuthority.ServiceType(), Name: a.Name, Via: "unbound"})
		}
	}
	return r
}

func (p *policyProject) via(b *appa.Binding) string {
	if b.Command == nil {
		// A query may hold a key.
		address, _, _ := strings.Cut(b.URL, "?")
		return cmp.Or(address, "built-in "+b.Builtin)
	}
	binding := p.manifest.Processes[manifest.PartRef(b.Service)]
	confinement := fmt.Sprintf("sandboxed, with the grants %v", append([]air.Capability{}, binding.Grants...))
	if !binding.Sandbox.Confined() {
		confinement = "UNCONFINED"
	}
	return fmt.Sprintf("command %q, %s", b.Command, confinement)
}

// rules spells a contract in the words of the policy's keys.
func (p *policyProject) rules(tool *trajectory.Tool) (rules []string) {
	chain, c := p.config.Policy.Chain, tool.Contract
	add := func(applies bool, format string, args ...any) {
		if applies {
			rules = append(rules, fmt.Sprintf(format, args...))
		}
	}
	list := func(words string, names []string) { add(len(names) > 0, "%s %s", words, strings.Join(names, ", ")) }
	if tool.Annotator != nil {
		add(true, "annotator %s", tool.Annotator.Name)
	}
	add(c.Delta.Trust != 0, "delta trust %s", chain.Name(c.Delta.Trust))
	add(!c.Delta.Audience.IsPublic(), "delta audience %s", c.Delta.Audience)
	if tool.DeltaAudience != nil {
		add(true, "delta audience %s", tool.DeltaAudience.Collection)
	}
	if c.Requires.Trust != nil {
		add(true, "requires trust %s", chain.Name(*c.Requires.Trust))
	}
	contains := tool.Contains.Open()
	add(!contains.IsZero(), "requires audience contains %s", cmp.Or(tool.Contains.Collection, contains.String()))
	add(c.Requires.Within != nil, "requires audience within %s", c.Requires.Within)
	list("requires effects contains", c.Requires.Recorded)
	list("requires effects excludes", c.Requires.Excluded)
	list("requires attention", c.Requires.Attention)
	list("effects", c.Effects)
	add(p.config.Confines(tool), "confined")
	return rules
}

func (r *policyReport) print() {
	table := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = strings.ReplaceAll(diag.Printable(cell), "\t", " ")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("policy", r.File)
	row("batteries", cmp.Or(strings.Join(r.Batteries, ", "), "none"))
	row("trust chain", strings.Join(r.TrustChain, " < "))
	row("starts as", r.Start)
	for _, audience := range r.Audiences {
		row("audience", audience)
	}
	row("coverage", r.Coverage)
	row("")
	for _, contract := range r.Contracts {
		row(contract.Name + "  (" + contract.Place + ")")
		row("  " + cmp.Or(strings.Join(contract.Rules, "; "), "no rule"))
	}
	if r.Parts != nil {
		row("")
	}
	for _, part := range r.Parts {
		row(part.Kind, part.Name, part.Via)
	}
	table.Flush()
}
