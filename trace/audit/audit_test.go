package audit

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"touba/compiler"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace"
	"touba/trace/event"
)

const source = "module main\n\nstrategy Main\n    gives Text\n    do\n        give \"hello\"\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(sources map[string][]byte) []byte {
	program, _ := compiler.Compile([]compiler.Source{{Path: "main.tb", Text: sources["main.tb"]}})
	return must(program.Marshal())
}

// A forgery is a trace with a sound chain, whatever it says.
type forgery struct {
	run    trace.Run
	events []trace.Event
}

// audited audits a resumed run whose manifest changed in between, after an edit.
func audited(t testing.TB, o Options, edit func(*forgery)) *Report {
	t.Helper()
	airData, first, second := compile(map[string][]byte{"main.tb": []byte(source)}), []byte("{}"), []byte("{ }")
	lock := []byte(`{"content": {"sources": [{"path": "main.tb", "digest": "` + digest([]byte(source)) + `"}]}}`)
	files := func(manifest []byte) trace.Payload {
		return trace.Payload{"air_digest": digest(airData), "manifest_digest": digest(manifest), "lock_digest": digest(lock)}
	}
	f := &forgery{trace.Run{ID: "run-a", Entry: "strategy:main/Main", AIRDigest: digest(airData)}, []trace.Event{
		{Kind: "run_started", Payload: files(first)},
		{Kind: "call_started", Site: trace.Site{Owner: "strategy:main/Main", Node: 1, Source: "main.tb:6:9"}, Payload: trace.Payload{"target_ref": "strategy:main/Main"}},
		{Kind: "run_resumed", Payload: files(second)},
		{Kind: "run_completed", Payload: trace.Payload{"reason": "completed"}},
	}}
	edit(f)

	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.tb"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	store := must(trace.Open(filepath.Join(dir, ".touba")))
	defer store.Close()
	r := store.Begin(f.run)
	r.KeepFiles(airData, first, second, lock)
	for _, e := range f.events {
		// Touba cannot write such events, so they are forged.
		forged := event.Kind[event.None](e.Kind).With(event.None{})
		maps.Copy(forged.Payload(), e.Payload)
		r.Record(trace.Draft{Data: forged, Site: e.Site, Message: e.Message})
	}
	r.SetState(trace.Succeeded, "completed")
	if err := r.Sync(); err != nil {
		t.Fatal(err)
	}
	return must(Run(store, "last", Project{Dir: dir}, o))
}

func expect(t *testing.T, r *Report, want ...diag.Code) {
	t.Helper()
	var got []diag.Code
	for _, problem := range r.Problems {
		got = append(got, problem.Code)
	}
	if !slices.Equal(got, want) || (r.Status == Failed) != diag.List(r.Problems).Failed() {
		t.Errorf("the audit is %s; want %v, got:\n%v", r.Status, want, diag.List(r.Problems))
	}
}

func TestTraceMustFitItsAIRAndItself(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*forgery)
		want diag.Code
	}{
		"entry":     {func(f *forgery) { f.run.Entry = "strategy:main/Other" }, errcode.TraceAirEntryMissing},
		"owner":     {func(f *forgery) { f.events[1].Site.Owner = "skill:other/Main" }, errcode.TraceAirRefMissing},
		"no owner":  {func(f *forgery) { f.events[1].Site.Owner = "" }, errcode.TraceAirRefMissing},
		"node":      {func(f *forgery) { f.events[1].Site.Node = 2 }, errcode.TraceAirRefMissing},
		"place":     {func(f *forgery) { f.events[1].Site.Source = "main.tb:3:1" }, errcode.SourceRefMismatch},
		"callee":    {func(f *forgery) { f.events[1].Payload["target_ref"] = "tool:main/Wire" }, errcode.TraceAirRefMissing},
		"other AIR": {func(f *forgery) { f.events[2].Payload["air_digest"] = "sha256:00" }, errcode.TraceAuditRunMismatch},
		"reason":    {func(f *forgery) { f.events[3].Payload["reason"] = "timeout" }, errcode.TraceAuditRunMismatch},
		"no end":    {func(f *forgery) { f.events = f.events[:3] }, errcode.TraceSequenceInvalid},
		"two ends":  {func(f *forgery) { f.events = append(f.events, f.events[3]) }, errcode.TraceSequenceInvalid},
	} {
		t.Run(name, func(t *testing.T) { expect(t, audited(t, Options{}, c.edit), c.want) })
	}
}

func TestEachPolicyForbidsItsKeys(t *testing.T) {
	for key, byPolicy := range map[string][3][]diag.Code{
		"secret_handle":  {},
		"API-Key":        {{errcode.TraceAuditSecretLeakDetected}, {errcode.TraceAuditSecretLeakDetected}, {errcode.TraceAuditSecretLeakDetected}},
		"arguments":      {{errcode.TraceAuditUserInputLeakDetected}, {errcode.TraceAuditUserInputLeakDetected}, {errcode.TraceAuditUserInputLeakDetected}},
		"raw_prompt":     {{errcode.TraceAuditPromptLeakDetected}, {errcode.TraceAuditPromptLeakDetected}, nil},
		"memory_content": {{errcode.TraceAuditMemoryContentLeakDetected}, nil, nil},
	} {
		for i, policy := range RedactionPolicies() {
			t.Run(key+" under "+policy, func(t *testing.T) {
				expect(t, audited(t, Options{Redaction: policy}, func(f *forgery) {
					f.events[1].Payload["nested"] = []any{map[string]any{key: "x"}}
				}), byPolicy[i]...)
			})
		}
	}
}

func exported(t testing.TB) []byte {
	return must(audited(t, Options{}, func(*forgery) {}).Export("a test"))
}

// Whoever edits a bundle can make its digests right again. The trace still pins every file.
func TestBundleWithFreshDigests(t *testing.T) {
	original := exported(t)
	for name, c := range map[string]struct {
		edit func(*bundle)
		want []diag.Code
	}{
		"nothing":          {func(*bundle) {}, nil},
		"second manifest":  {func(b *bundle) { b.Files[2].Content += " " }, []diag.Code{errcode.TraceAuditDigestMismatch, errcode.TraceAuditFileUntied}},
		"manifest dropped": {func(b *bundle) { b.Files = slices.Delete(b.Files, 1, 2) }, []diag.Code{errcode.TraceAuditFileUntied}},
		"source":           {func(b *bundle) { b.Files[4].Content += "# x\n" }, []diag.Code{errcode.TraceAuditDigestMismatch}},
		"source, no lock": {func(b *bundle) {
			b.Files[4].Content = strings.Replace(source, "hello", "bye", 1)
			b.Files = slices.Delete(b.Files, 3, 4)
		}, []diag.Code{errcode.TraceAuditFileUntied, errcode.TraceAuditDigestMismatch}},
		"lock dropped":       {func(b *bundle) { b.Files = slices.Delete(b.Files, 3, 4) }, []diag.Code{errcode.TraceAuditFileUntied}},
		"source, no AIR":     {func(b *bundle) { b.Files = b.Files[1:] }, []diag.Code{errcode.TraceAuditFileUntied, errcode.TraceAuditDigestMismatch}},
		"no source, no AIR":  {func(b *bundle) { b.Files = b.Files[1:4] }, []diag.Code{errcode.TraceAuditFileUntied}},
		"no source, no lock": {func(b *bundle) { b.Files = b.Files[:3] }, []diag.Code{errcode.TraceAuditFileUntied, errcode.TraceAuditFileUntied}},
		"source twice":       {func(b *bundle) { b.Files = append(b.Files, b.Files[4]) }, []diag.Code{errcode.TraceAuditBundleEdited}},
		"source added":       {func(b *bundle) { b.Files = append(b.Files, file{Role: roleSource, Path: "x.tb"}) }, []diag.Code{errcode.TraceAuditDigestMismatch}},
		"other role":         {func(b *bundle) { b.Files = append(b.Files, file{Role: "review"}) }, []diag.Code{errcode.TraceAuditBundleEdited}},
	} {
		t.Run(name, func(t *testing.T) {
			b := must(readBundle("b.json", original))
			c.edit(b)
			for i := range b.Files {
				b.Files[i].Digest = digest([]byte(b.Files[i].Content))
			}
			b.Digest = must(b.digest())
			expect(t, must(Verify("b.json", must(json.Marshal(b)), Options{Compile: compile})), c.want...)
		})
	}
}

func TestBundleSurvivesAnEditor(t *testing.T) {
	resaved := append([]byte("\ufeff"), bytes.ReplaceAll(exported(t), []byte("\n"), []byte("\r\n\t"))...)
	expect(t, must(Verify("b.json", resaved, Options{})))
}

func TestNoChangedLetterPasses(t *testing.T) {
	data := exported(t)
	for i := 0; i < len(data); i += 3 {
		data[i] ^= 1
		if r, err := Verify("b.json", data, Options{}); err == nil && r.Status != Failed {
			t.Errorf("byte %d can change: %s", i, data[max(i-30, 0):i+1])
		}
		data[i] ^= 1
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(exported(f))
	f.Add([]byte(`{"audit_bundle_version": 1, "trace": {"events": [{}, {"event": null}]}, "files": [{}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Verify("b.json", data, Options{})
		if err == nil && r.Status != Failed && r.Run.Reason != "completed" {
			t.Errorf("a changed run passes: %+v", r.Run)
		}
	})
}
