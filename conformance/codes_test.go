package conformance_test

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"touba/internal/testbin"
)

// TestCodesAreDocumented compares the constants of package errcode with the first column of the docs' tables of codes.
func TestCodesAreDocumented(t *testing.T) {
	root := os.DirFS(testbin.Root())
	declared, listed := declaredCodes(t, root), codesInDocs(t, root)
	for _, code := range declared {
		if listed[code] == "" {
			t.Errorf("%s has no row in docs/errors/*.md or docs/diagnostics.md", code)
		}
	}
	for _, code := range slices.Sorted(maps.Keys(listed)) {
		if !slices.Contains(declared, code) {
			t.Errorf("%s lists %s, which package errcode does not declare", listed[code], code)
		}
	}
}

// TestCodesAreNamedOnce checks that the source raises every code, and never spells one as a string.
func TestCodesAreNamedOnce(t *testing.T) {
	root := os.DirFS(testbin.Root())
	declared, raised := declaredCodes(t, root), map[string]bool{}
	mention := regexp.MustCompile(`"(\w+)"|errcode\.(\w+)|diag\.Code(?: = |\()"`)
	for name, text := range projectFiles(t, root) {
		if path.Ext(name) != ".go" || isTestFile(name) || path.Dir(name) == "internal/errcode" {
			continue
		}
		for _, match := range mention.FindAllStringSubmatch(text, -1) {
			if slices.Contains(declared, match[1]) || strings.HasPrefix(match[0], "diag.") {
				t.Errorf("%s has %s: use a constant of package errcode", name, match[0])
			}
			raised[match[2]] = true
		}
	}
	for _, code := range declared {
		if !raised[code] {
			t.Errorf("nothing raises %s", code)
		}
	}
}

// TestCodesAreTested checks that some test expects each code. A comment does not count, nor does
// a script's line that forbids the code. The tests themselves then show that it is produced.
func TestCodesAreTested(t *testing.T) {
	root := os.DirFS(testbin.Root())
	word, ignored := regexp.MustCompile(`\w+`), regexp.MustCompile(`^\s*(//|#|! (stdout|stderr|grep))`)
	expected := map[string]bool{}
	for name, text := range projectFiles(t, root) {
		if !isTestFile(name) || name == "conformance/codes_test.go" {
			continue
		}
		for line := range strings.Lines(text) {
			if ignored.MatchString(line) {
				continue
			}
			for _, found := range word.FindAllString(line, -1) {
				expected[found] = true
			}
		}
	}
	for _, code := range declaredCodes(t, root) {
		if !expected[code] {
			t.Errorf("no test expects %s", code)
		}
	}
}

func isTestFile(name string) bool {
	return strings.HasSuffix(name, "_test.go") || path.Ext(name) == ".txtar" || strings.Contains(name, "/testdata/")
}

// projectFiles returns the text of each Go file, test script and .tb source.
func projectFiles(t *testing.T, root fs.FS) map[string]string {
	texts := map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !slices.Contains([]string{".go", ".txtar", ".tb"}, path.Ext(name)):
			return nil
		}
		data, err := fs.ReadFile(root, name)
		texts[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

// declaredCodes returns the constants of package errcode, each of which must have its own name as its value.
func declaredCodes(t *testing.T, root fs.FS) (codes []string) {
	declaration := regexp.MustCompile(`(\w+) +diag\.Code = "(\w*)"`)
	dir, _ := fs.Sub(root, "internal/errcode")
	for _, text := range projectFiles(t, dir) {
		for _, match := range declaration.FindAllStringSubmatch(text, -1) {
			if match[1] != match[2] {
				t.Errorf("the constant %s has the value %q", match[1], match[2])
			}
			codes = append(codes, match[2])
		}
	}
	if !slices.Contains(codes, "ManifestInvalid") || !slices.Contains(codes, "ParseError") {
		t.Fatalf("the search misses known codes, and found only %d", len(codes))
	}
	slices.Sort(codes)
	return codes
}

var quotedWord = regexp.MustCompile("`(\\w+)`")

// codesInDocs returns a page that lists each code, in a table whose first heading is "Code".
func codesInDocs(t *testing.T, root fs.FS) map[string]string {
	codes := map[string]string{}
	pages, _ := fs.Glob(root, "docs/errors/*.md")
	for _, page := range append(pages, "docs/diagnostics.md") {
		text, err := fs.ReadFile(root, page)
		if err != nil {
			t.Fatal(err)
		}
		heading := ""
		for line := range strings.Lines(string(text)) {
			cells := strings.Split(line, "|")
			switch {
			case line[0] != '|':
				heading = ""
			case heading == "":
				heading = strings.TrimSpace(cells[1])
			case strings.EqualFold(heading, "code"):
				for _, match := range quotedWord.FindAllStringSubmatch(cells[1], -1) {
					codes[match[1]] = page
				}
			}
		}
	}
	return codes
}
