// Package conformance_test runs cases, kept as data, against the built binary. README.md describes their formats.
package conformance_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"touba/internal/testbin"
)

// shorthand matches <300*text> and <U+202E>, which stand for what a case cannot well spell out.
var shorthand = regexp.MustCompile(`<(\d+)\*([^<>]+)>|<U\+([0-9A-F]{4})>`)

func expand(text []byte) []byte {
	return shorthand.ReplaceAllFunc(text, func(found []byte) []byte {
		parts := shorthand.FindSubmatch(found)
		if count, err := strconv.Atoi(string(parts[1])); err == nil {
			return bytes.Repeat(parts[2], count)
		}
		code, _ := strconv.ParseInt(string(parts[3]), 16, 32)
		return []byte(string(rune(code)))
	})
}

// readCases returns the archives of a folder, by name.
func readCases(t *testing.T, folder string) map[string]*txtar.Archive {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folder, "*.txtar"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases in %s: %v", folder, err)
	}
	cases := map[string]*txtar.Archive{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for i, f := range archive.Files {
			archive.Files[i].Data = expand(f.Data)
		}
		cases[strings.TrimSuffix(filepath.Base(path), ".txtar")] = archive
	}
	return cases
}

func unpack(t *testing.T, archive *txtar.Archive) string {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(archive, dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

// invoke runs the binary in a folder, decodes the JSON that it prints, and returns its exit status.
func invoke(t *testing.T, dir string, output any, args ...string) int {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testbin.Touba(t), args...)
	cmd.Dir = dir
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	if err := json.Unmarshal(stdout, output); err != nil {
		t.Fatalf("touba %.200s: %v\n%.2000s\n%.2000s", strings.Join(args, " "), err, stdout, stderr.Bytes())
	}
	return cmd.ProcessState.ExitCode()
}

// A finding is what a case can expect of a diagnostic.
type finding struct {
	File           string
	Line           int
	Severity, Code string
}

func (f finding) String() string {
	return fmt.Sprintf("%s:%d %s %s", f.File, f.Line, f.Severity, f.Code)
}

// buildFindings runs `touba build --json`, and checks that its exit status goes with its diagnostics.
func buildFindings(t *testing.T, dir string, args ...string) []finding {
	t.Helper()
	var report struct{ Diagnostics []finding }
	status := invoke(t, dir, &report, append([]string{"build", "--json"}, args...)...)
	if hasError(report.Diagnostics) != (status == 1) || status != 0 && status != 1 {
		t.Errorf("exit status %d with %v", status, report.Diagnostics)
	}
	return report.Diagnostics
}

func hasError(findings []finding) bool {
	return slices.ContainsFunc(findings, func(f finding) bool { return f.Severity == "error" })
}

var (
	wantOnLine   = regexp.MustCompile(`# want (warning )?([\w ]+)$`)
	wantInHeader = regexp.MustCompile(`(?m)^want (\S+):(\d+) (\w+)$`)
	buildPaths   = regexp.MustCompile(`(?m)^build (.+)$`)
)

func wanted(archive *txtar.Archive) (want []finding) {
	for _, m := range wantInHeader.FindAllStringSubmatch(string(archive.Comment), -1) {
		line, _ := strconv.Atoi(m[2])
		want = append(want, finding{m[1], line, "error", m[3]})
	}
	for _, f := range archive.Files {
		for i, line := range strings.Split(string(f.Data), "\n") {
			m := wantOnLine.FindStringSubmatch(line)
			if m == nil {
				continue
			}
			for code := range strings.FieldsSeq(m[2]) {
				want = append(want, finding{f.Name, i + 1, cmp.Or(strings.TrimSpace(m[1]), "error"), code})
			}
		}
	}
	return want
}

func TestDiagnostics(t *testing.T) {
	for name, archive := range readCases(t, "diagnostics") {
		t.Run(name, func(t *testing.T) {
			var paths []string
			if m := buildPaths.FindSubmatch(archive.Comment); m != nil {
				paths = strings.Fields(string(m[1]))
			}
			dir, want := unpack(t, archive), wanted(archive)
			for _, got := range buildFindings(t, dir, paths...) {
				if i := slices.Index(want, got); i >= 0 {
					want = slices.Delete(want, i, i+1)
				} else {
					t.Errorf("unexpected %v", got)
				}
			}
			for _, missing := range want {
				t.Errorf("missing %v", missing)
			}
			if _, err := os.Stat(filepath.Join(dir, "touba.air.json")); (err != nil) != hasError(wanted(archive)) {
				t.Errorf("the AIR is written exactly if there is no error, but: %v", err)
			}
		})
	}
}

func TestEveryCodeHasACase(t *testing.T) {
	covered := map[string]bool{}
	for _, archive := range readCases(t, "diagnostics") {
		for _, f := range wanted(archive) {
			covered[f.Code] = true
		}
	}
	for _, path := range []string{"../internal/errcode/compiler.go"} {
		text, err := os.ReadFile(path)
		codes := regexp.MustCompile(`diag\.Code = "(\w+)"`).FindAllSubmatch(text, -1)
		if len(codes) == 0 {
			t.Fatalf("no codes in %s: %v", path, err)
		}
		for _, m := range codes {
			if !covered[string(m[1])] {
				t.Errorf("no case in diagnostics/ expects %s", m[1])
			}
		}
	}
}
