package supplychain_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"touba/supplychain"
)

func TestCodeThatOnlyAReadPathShowsIsNamed(t *testing.T) {
	for _, c := range []struct{ command, args, sandbox, unpinned string }{
		{"python3", `"pkg/main.py"`, `"read_paths": ["."]`, ""},
		{"python3", `"main.py"`, `"read_paths": ["data"]`, ""},
		{"python3", `"main.py"`, `"read_paths": ["."]`, "."},
		{"python3", `"-m", "pkg.main"`, `"read_paths": ["data"], "code_paths": ["pkg"]`, ""},
		{"python3", `"-m", "pkg.main"`, `"read_paths": ["pkg"]`, "pkg/main"},
		{"python3", `"-m", "pkg.main"`, `"read_paths": ["."], "code_paths": ["pkg"]`, "."},
		{"python3", `"-m", "pkg.main"`, `"required": false`, ". pkg/main"},
		{"python3", `"-mpkg.main"`, `"read_paths": ["."]`, ". pkg/main"},
		{"python3", `"-um", "pkg.main"`, `"read_paths": ["pkg"]`, "pkg/main"},
		{"python3", `"-um", "pkg.main"`, `"read_paths": ["data"], "code_paths": ["pkg"]`, ""},
		{"python3", `"PROJECT/pkg/main.py"`, `"read_paths": ["."]`, ""},
		{"python3", `"-X", "utf8", "pkg/main.py", "data/lint.py"`, `"read_paths": ["."]`, ""},
		{"python3", `"pkg/main.py"`, `"read_paths": ["data"], "code_paths": ["data/lint.py"]`, "data"},
		{"node", `"data"`, `"read_paths": ["data"]`, "data"},
		{"node", `"--require=./data/hook.js", "js/main.js"`, `"read_paths": ["data"]`, "data/hook.js"},
		{"node", `"-r", "./data/hook", "js/main.js"`, `"read_paths": ["data"]`, "data/hook"},
		{"node", `"--import=PROJECT/data/hook.js", "js/main.js"`, `"read_paths": ["data"]`, "data/hook.js"},
		{"node", `"-r", "data/register", "--redirect-warnings=./data/log", "js/main.js"`, `"read_paths": ["data"]`, ""},
		{"node", `"/srv/app"`, `"read_paths": ["/srv"]`, "/srv/app"},
		{"node", `"js/main.js"`, `"read_paths": ["data"]`, ""},
		{"node", `"js/main.js"`, `"read_paths": ["pkg"]`, "pkg"},
		{"node", `"js/main.js"`, `"read_paths": ["pkg"], "code_paths": ["pkg"]`, ""},
	} {
		dir := t.TempDir()
		check(t, os.MkdirAll(filepath.Join(dir, "js/node_modules"), 0o755))
		check(t, os.Symlink("../../pkg", filepath.Join(dir, "js/node_modules/workspace")))
		l, _ := lockProject(t, dir, map[string]string{
			"src/main.tb": "module main\n\ntool Read\n    gives Text\n    requires filesystem_read\n",
			"touba.manifest.json": fmt.Sprintf(`{"manifest_version": "touba-manifest-v1", "bindings": {"tool:main/Read": {
				"handler": {"kind": "process", "command": %q, "args": [%s]}, "grants": ["filesystem_read"], "sandbox": {%s}}}}`, c.command, strings.ReplaceAll(c.args, "PROJECT", dir), c.sandbox),
			"interpreter": "", "main.py": "", "pkg/main.py": "", "data/lint.py": "", "data/hook.js": "", "js/main.js": "",
		}, supplychain.PinRuntime)
		report := supplychain.Verify(l, supplychain.Demands{}, host(l))
		var want []string
		for place := range strings.FieldsSeq(c.unpinned) {
			want = append(want, "code in "+place)
		}
		if refusals := strings.Count(fmt.Sprint(report.Diagnostics), "error[HandlerCodeUnpinned]"); !slices.Equal(report.Unpinned, want) || refusals != len(want) {
			t.Errorf("%s %s with %s: unpinned is %q, want %q\n%v", c.command, c.args, c.sandbox, report.Unpinned, want, report.Diagnostics)
		}
	}
}

func TestEditableInstallInAReadPathIsNamed(t *testing.T) {
	for sandbox, want := range map[string]bool{
		`"read_paths": ["."]`:                        true,
		`"read_paths": ["data"]`:                     false,
		`"read_paths": ["."], "code_paths": ["lib"]`: false,
	} {
		dir := t.TempDir()
		l, _ := lockProject(t, dir, map[string]string{
			"src/main.tb": "module main\n\ntool Read\n    gives Text\n    requires filesystem_read\n",
			"touba.manifest.json": `{"manifest_version": "touba-manifest-v1", "bindings": {"tool:main/Read": {"grants": ["filesystem_read"],
				"handler": {"kind": "process", "command": "python3", "args": ["pkg/main.py"], "venv": ".venv"}, "sandbox": {` + sandbox + `}}}}`,
			"interpreter": "", "pkg/main.py": "", "lib/shop.py": "", ".venv/pyvenv.cfg": "",
			".venv/lib/python3.11/site-packages/__editable__.shop.pth": "# A comment.\nimport os\n\n" + dir + "/lib\n",
		}, supplychain.PinRuntime)
		unpinned := supplychain.Verify(l, supplychain.Demands{}, host(l)).Unpinned
		if slices.Equal(unpinned, []string{"code in lib"}) != want || !want && len(unpinned) > 0 {
			t.Errorf("with %s, unpinned is %q", sandbox, unpinned)
		}
	}
}

func TestEditableFinderInAReadPathIsNamed(t *testing.T) {
	dir := t.TempDir()
	l, _ := lockProject(t, dir, map[string]string{
		"src/main.tb": "module main\n\ntool Read\n    gives Text\n    requires filesystem_read\n",
		"touba.manifest.json": `{"manifest_version": "touba-manifest-v1", "bindings": {"tool:main/Read": {"grants": ["filesystem_read"],
			"handler": {"kind": "process", "command": "python3", "args": ["pkg/main.py"], "venv": ".venv"}, "sandbox": {"read_paths": ["."]}}}}`,
		"pkg/main.py": "", "shop/__init__.py": "", ".venv/pyvenv.cfg": "",
		".venv/lib/python3.11/site-packages/__editable___shop_1_finder.py": "MAPPING: dict[str, str] = {'shop': '" + dir + "/shop'}\n",
	}, supplychain.KeepRuntime)
	if problems := errorsOf(l); len(problems) != 1 || !strings.Contains(problems.Error(), `loads code from "shop"`) {
		t.Errorf("got %v", problems)
	}
}

func TestImportsFromAReadPathAreNamed(t *testing.T) {
	for _, c := range []struct{ script, source, sandbox, unpinned string }{
		{"main.py", "import os, lib.rates as rates\n", `"read_paths": ["lib"]`, "lib"},
		{"main.py", "from rates import NAME\n", `"read_paths": ["rates.py"]`, "rates.py"},
		{"main.py", "from lib import rates\n", `"read_paths": ["lib"], "code_paths": ["lib"]`, ""},
		{"main.py", "import json\n", `"read_paths": ["lib"]`, ""},
		{"js/main.js", `require("../lib/rates")`, `"read_paths": ["."]`, "lib/rates.js"},
		{"js/main.js", `import { a } from '../lib/rates.js'`, `"read_paths": ["lib"]`, "lib/rates.js"},
		{"js/main.js", `require("../lib/rates")`, `"read_paths": ["."], "code_paths": ["lib"]`, ""},
		{"js/main.js", `require("../lib/rates.json")`, `"read_paths": ["lib"]`, ""},
		{"js/main.js", "require(`../lib/rates`)", `"read_paths": ["lib"]`, "lib/rates.js"},
		{"js/main.js", `require (/* rates */ "../lib/rates")`, `"read_paths": ["lib"]`, "lib/rates.js"},
		{"js/main.js", `require("PROJECT/lib/rates")`, `"read_paths": ["lib"]`, "lib/rates.js"},
		{"js/main.js", `await import("file://PROJECT/lib/rates.js")`, `"read_paths": ["lib"]`, "lib/rates.js"},
		{"js/main.js", `require(path.join(__dirname, "..", "lib", "rates"))`, `"read_paths": ["lib"]`, "lib/rates.js"},
		{"js/main.js", `require("./node_modules/.cache/r")`, `"read_paths": ["."]`, "js/node_modules/.cache/r.js"},
		{"js/main.js", `log('copied from "PROJECT/lib"'); readFileSync("../lib/rates.js")`, `"read_paths": ["lib"]`, ""},
		{"py/main.py", "sys.path.insert(0, 'lib'); import rates\n", `"read_paths": ["lib"]`, "lib/rates.py"},
		{"py/main.py", "sys.path.append('lib')\nimportlib.import_module('rates')\n", `"read_paths": ["lib"]`, "lib/rates.py"},
		{"py/main.py", "sys.path.append('lib')\nimport json\n", `"read_paths": ["lib"]`, ""},
		{"py/main.py", "runpy.run_path('lib/rates.py')\n", `"read_paths": ["lib"]`, "lib/rates.py"},
		{"sh/main.sh", ". ./lib/rates.sh\n", `"read_paths": ["lib"]`, "lib/rates.sh"},
		{"sh/main.sh", `source "$(dirname "$0")/../lib/rates.sh"`, `"read_paths": ["lib"]`, "lib/rates.sh"},
		{"sh/main.sh", "exec python3 -u 'lib/rates.py'\n", `"read_paths": ["lib"]`, "lib/rates.py"},
		{"sh/main.sh", "x=$(lib/rates.sh)\nif (\n", `"read_paths": ["lib"]`, "lib/rates.sh"},
		{"sh/main.sh", ". ./lib/rates.sh\n", `"read_paths": ["lib"], "code_paths": ["lib"]`, ""},
		{"sh/main.sh", "/bin/cat lib/rates.sh; . \"$1\"\n", `"required": false`, ""},
		{"js/main.js", "", `"read_paths": ["."], "code_paths": ["packages/a"]`, "packages/node_modules"},
		{"js/main.js", "", `"read_paths": ["."], "code_paths": ["packages/a", "packages/node_modules"]`, ""},
		{"packages/a/tool", "#!/usr/bin/env node\n", `"read_paths": ["."]`, "packages/node_modules"},
		{"packages/a/tool.sh", "node index.js\n", `"read_paths": ["."]`, "packages/node_modules"},
		{"packages/a/tool.py", "", `"read_paths": ["."]`, ""},
		{"js/main.js", "", `"required": false, "code_paths": ["packages"]`, "packages/node_modules"},
	} {
		command := map[string]string{".py": "python3", ".js": "node", ".sh": "sh", "": "env"}[filepath.Ext(c.script)]
		dir := t.TempDir()
		l, _ := lockProject(t, dir, map[string]string{
			"src/main.tb": "module main\n\ntool Read\n    gives Text\n    requires filesystem_read\n",
			"touba.manifest.json": fmt.Sprintf(`{"manifest_version": "touba-manifest-v1", "bindings": {"tool:main/Read": {
				"handler": {"kind": "process", "command": %q, "args": [%q]}, "grants": ["filesystem_read"], "sandbox": {%s}}}}`, command, c.script, c.sandbox),
			c.script: strings.ReplaceAll(c.source, "PROJECT", dir), "lib/rates.sh": "", "js/node_modules/.cache/r.js": "",
			"rates.py": "", "lib/rates.py": "", "lib/rates.js": "", "lib/rates.json": "",
			"packages/a/index.js": "", "packages/node_modules/b/index.js": "",
		}, supplychain.KeepRuntime)
		problems := errorsOf(l)
		if c.unpinned == "" && len(problems) > 0 || c.unpinned != "" && (len(problems) != 1 || !strings.Contains(problems.Error(), `loads code from "`+c.unpinned+`"`)) {
			t.Errorf("%q with %s: want %q, got %v", c.source, c.sandbox, c.unpinned, problems)
		}
	}
}

func TestOnlyTheScriptBringsItsFolder(t *testing.T) {
	for line, want := range map[string]string{
		"python3 -um pkg data/x.json":                 "",
		"python3 -mpkg data/x.json":                   "",
		"python3 -Bc pass data/x.json":                "",
		"python3 pkg data/x.json":                     "",
		"python3 -uWignore pkg/main.py data/x.json":   "pkg",
		"python3 -uX utf8 pkg/main.py -m data":        "pkg",
		"node -r ./data/hook.js js/main.js":           "js",
		"node --env-file data/x.json js/main.js":      "js",
		"node --no-warnings js/server data/hook.js":   "js",
		"node js/main data/x.json":                    "",
		"node --eval=1 data/x.json":                   "",
		"sh -ec true data/x.json":                     "",
		"bash -euo pipefail js/server data/x.json":    "js",
		"perl -ne print data/x.json":                  "",
		"perl -Mfeature=say js/server":                "js",
		"ruby -W:no-deprecated -I data js/server":     "js",
		"deno run --no-prompt js/main.js data/x.json": "js",
	} {
		words := strings.Fields(line)
		l, _ := lockProject(t, t.TempDir(), map[string]string{
			"src/main.tb": "module main\n\ntool Read\n    gives Text\n",
			"touba.manifest.json": fmt.Sprintf(`{"manifest_version": "touba-manifest-v1", "bindings": {"tool:main/Read": {
				"handler": {"kind": "process", "command": %q, "args": ["%s"]}, "grants": []}}}`, words[0], strings.Join(words[1:], `", "`)),
			"pkg/main.py": "", "data/x.json": "", "data/hook.js": "", "js/main.js": "", "js/server": "",
		}, supplychain.KeepRuntime)
		lock, err := os.ReadFile(l.Lock)
		check(t, err)
		pinned := slices.DeleteFunc([]string{"data", "js", "pkg"}, func(dir string) bool {
			return !regexp.MustCompile(`"` + dir + `/[\w.]+": "sha256:`).Match(lock)
		})
		if got := strings.Join(pinned, " "); got != want {
			t.Errorf("%s: the lock pins %q, want %q", line, got, want)
		}
	}
}

func TestDiffOfCodeThatLosesItsPin(t *testing.T) {
	lock := func(args, sandbox string) *supplychain.Lock {
		_, k := lockProject(t, t.TempDir(), map[string]string{
			"src/main.tb": "module main\n\ntool Read\n    gives Text\n    requires filesystem_read\n",
			"touba.manifest.json": fmt.Sprintf(`{"manifest_version": "touba-manifest-v1", "bindings": {"tool:main/Read": {
				"handler": {"kind": "process", "command": "node", "args": [%s]}, "grants": ["filesystem_read"], "sandbox": {%s}}}}`, args, sandbox),
			"js/main.js": "", "data/lib/a.js": "", "lib/a.js": "",
		}, supplychain.KeepRuntime)
		return k
	}
	const script, reads = `"js/main.js"`, `"read_paths": ["data"]`
	before := lock(script, reads+`, "code_paths": ["data/lib", "lib"]`)
	for _, c := range [][3]string{
		{script, reads + `, "code_paths": ["data/lib"]`, ""},
		{script, reads + `, "code_paths": ["lib"]`, "Read may now run code from data/lib, which no pin covers"},
		{`"--require=./data/hook.js", ` + script, reads + `, "code_paths": ["data/lib", "lib"]`, "Read may now run code from data/hook.js"},
	} {
		if text, widened := authorityChanges(before, lock(c[0], c[1])); widened != (c[2] != "") || !strings.Contains(text, c[2]) {
			t.Errorf("%s with %s: widened is %v:\n%s", c[0], c[1], widened, text)
		}
	}
}
