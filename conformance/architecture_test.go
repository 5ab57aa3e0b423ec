package conformance_test

import (
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"touba/internal/testbin"
)

// TestTrustedPackages checks the sizes and the starting files in the table of docs/architecture.md.
func TestTrustedPackages(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testbin.Root(), "docs/architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `([\\w/]+)` \\| ([\\d,]+) \\|.*`(\\w+\\.go)` \\|$").FindAllStringSubmatch(string(page), -1)
	if len(rows) < 10 {
		t.Fatalf("the table has only %d rows", len(rows))
	}
	lines := map[string]int{}
	for _, row := range rows {
		lines[row[1]] = 0
	}
	texts := projectFiles(t, os.DirFS(testbin.Root()))
	for name, text := range texts {
		if path.Ext(name) != ".go" || isTestFile(name) {
			continue
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, listed := lines[dir]; listed {
				lines[dir] += strings.Count(text, "\n")
				break
			}
		}
	}
	for _, row := range rows {
		stated, _ := strconv.ParseFloat(strings.ReplaceAll(row[2], ",", ""), 64)
		if actual := float64(lines[row[1]]); math.Abs(stated-actual) > actual/10 {
			t.Errorf("%s has %.0f lines, and the page says %s", row[1], actual, row[2])
		}
		if texts[row[1]+"/"+row[3]] == "" {
			t.Errorf("%s has no file %s", row[1], row[3])
		}
	}
}
