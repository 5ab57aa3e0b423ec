package audit

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// tieSources ties the source files that the AIR names to the run. If the lock pins them all, it compares
// digests. Otherwise it compiles them and compares the AIR, which does not detect a changed comment.
func (a *auditor) tieSources(program *air.Program) {
	c := Check{Subject: "sources"}
	if program == nil {
		if !slices.ContainsFunc(a.tied, func(f file) bool { return f.Role == roleAIR }) {
			a.refuseBundledSources("it lacks the AIR that names them", editedHint)
		}
		a.finishCheck(a.withoutAIR(c))
		return
	}
	pins, allPinned := a.pins(), true
	offered, paths := map[string][]byte{}, []string{}
	for _, m := range program.Modules {
		paths = append(paths, m.File)
		allPinned = allPinned && pins[m.File] != nil
		if data := a.source(m.File); data != nil {
			offered[m.File] = data
		} else {
			a.report(a.untied("the source %s is not available", m.File))
		}
	}
	for _, f := range a.files {
		if f.Role == roleSource && !slices.Contains(paths, f.Path) {
			a.report(diag.Errorf(errcode.TraceAuditDigestMismatch, "the bundle holds %s, which is no source of the run's AIR", f.Path).Hintf(editedHint))
		}
	}

	var tied []string
	switch {
	case allPinned:
		c.Detail = "by the lock's digests"
		for _, path := range paths {
			switch data := offered[path]; {
			case data == nil:
			case slices.Contains(pins[path], digest(data)):
				tied = append(tied, path)
			case a.bundled:
				a.report(diag.Errorf(errcode.TraceAuditDigestMismatch, "the bundle's %s is not what the run's lock pins", path).Hintf(editedHint))
			default:
				a.report(a.untied("the source %s has changed since the run", path))
			}
		}
	case len(offered) < len(paths):
		a.refuseBundledSources("it has neither the others nor a lock that pins them", editedHint)
	case len(a.pending) > 0:
	case a.options.Compile != nil && digest(a.options.Compile(offered)) == a.Run.AIRDigest:
		c.Detail, tied = "by compiling to the run's AIR; comments may differ", paths
	case a.options.Compile != nil && a.bundled:
		a.refuseBundledSources("they do not compile to the run's AIR",
			"if another version of touba exported it, verify it with that one; otherwise "+editedHint)
	default:
		a.report(a.untied("the sources do not compile to the run's AIR: they, or the compiler, have changed since the run"))
	}

	for _, path := range tied {
		a.tied = append(a.tied, file{Role: roleSource, Path: path, Digest: digest(offered[path]), Content: string(offered[path]), where: path})
	}
	c.Detail = fmt.Sprintf("%d of %d tied %s", len(tied), len(paths), c.Detail)
	if len(tied) == 0 {
		c.Detail = "not tied"
	}
	a.finishCheck(c)
}

// refuseBundledSources fails the audit of a bundle that holds sources which cannot be tied to the run. An
// export holds only tied sources. With just a warning, a forger could edit a source and remove the file
// that pins it.
func (a *auditor) refuseBundledSources(why, hint string) {
	if slices.ContainsFunc(a.files, func(f file) bool { return f.Role == roleSource }) {
		a.report(diag.Errorf(errcode.TraceAuditDigestMismatch, "the bundle holds sources as the run's, and %s", why).Hintf("%s", hint))
	}
}

// withoutAIR describes a check that needs the AIR.
func (a *auditor) withoutAIR(c Check) Check {
	c.Status, c.Detail = Warning, "not checked, because the AIR is not available"
	if a.Run.AIRDigest == "" {
		c.Status, c.Detail = Absent, "the run had no AIR"
	}
	return c
}

// pins returns the digests that the run's locks give for each source.
func (a *auditor) pins() map[string][]string {
	pins := map[string][]string{}
	for _, f := range a.tied {
		var lock struct {
			Content struct {
				Sources []struct {
					Path   string `json:"path"`
					Digest string `json:"digest"`
				} `json:"sources"`
			} `json:"content"`
		}
		text, err := files.Text([]byte(f.Content))
		if f.Role == roleLock && err == nil && json.Unmarshal(text, &lock) == nil {
			for _, pin := range lock.Content.Sources {
				pins[pin.Path] = append(pins[pin.Path], pin.Digest)
			}
		}
	}
	return pins
}
