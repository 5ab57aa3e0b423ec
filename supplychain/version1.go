package supplychain

import (
	"maps"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// isVersion1 reports whether the lock has the first format, which pins no secret's
// origin, and pins installed dependencies only together with the interpreters.
func (k *Lock) isVersion1() bool { return k.doc.Version == 1 }

// checkVersion1 reports what a lock of version 1 leaves unpinned in this project, and returns the names of those things.
func (c *comparison) checkVersion1(production bool) (unpinned []string) {
	if c.lock.runtime() == nil {
		for _, tool := range c.m.ProcessRefs() {
			code, _ := c.m.Code(tool) // The comparison of files reports any error.
			unpinned = append(unpinned, code.Installed...)
			if code.NotInstalled != nil && code.Venv != "" {
				unpinned = append(unpinned, code.Venv)
			}
		}
	}
	for _, handle := range c.m.Handles() {
		unpinned = append(unpinned, "the origin of the secret "+handle)
	}
	unpinned = sortedSet(unpinned)
	if len(unpinned) > 0 {
		problem := c.report(errcode.SupplyChainLockOutdated, c.lock.name, "it has version 1, which does not pin %s", strings.Join(unpinned, ", ")).
			Hintf("run `touba lock create`, then review and sign the new lock")
		if !production {
			problem.Severity = diag.Warning
		}
	}
	return unpinned
}

// UnpinnedWarnings returns the warnings about what the lock does not pin, which whoever starts a run should see.
func (r *Report) UnpinnedWarnings() []*diag.Diagnostic {
	return slices.DeleteFunc(slices.Clone(r.Diagnostics), func(d *diag.Diagnostic) bool {
		return d.Code != errcode.SupplyChainLockOutdated && d.Code != errcode.HandlerCodeUnpinned
	})
}

// currentPlatforms returns the lock's platforms in the present format, for a new lock to keep.
func (k *Lock) currentPlatforms() map[string]platformPins {
	if !k.isVersion1() {
		return k.doc.Platforms
	}
	platforms := maps.Clone(k.doc.Platforms)
	for name, p := range platforms {
		if p.Runtime == nil || len(p.Runtime.Installed) == 0 {
			continue
		}
		runtime := &runtimePins{Interpreters: p.Runtime.Interpreters, Installed: pins{}}
		p.Installed = pins{}
		for file, pinned := range p.Runtime.Installed {
			switch {
			case isVenvConfig(file):
				// Version 1 has only the digest of the whole file, so this assumes the default setting. A venv with the
				// other setting then shows as drift.
				p.Installed[file] = venvPin([]byte("include-system-site-packages = false"))
				runtime.Installed[file] = pinned
			case !isInstallerRecord(file):
				p.Installed[file] = pinned
			}
		}
		p.Runtime = runtime
		platforms[name] = p
	}
	return platforms
}
