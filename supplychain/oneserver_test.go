package supplychain_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"touba/internal/mcpdef"
	"touba/manifest"
	"touba/supplychain"
)

func TestOneServerIsComparedAlone(t *testing.T) {
	const packages = ".venv/lib/python3.13/site-packages/"
	files := map[string]string{
		"touba.manifest.json": `{"manifest_version": "touba-manifest-v1", "mcp_servers": {
			"py": {"command": "python3", "args": ["py/main.py"], "venv": ".venv", "grants": []},
			"js": {"command": "node", "args": ["node_modules/a/index.js"], "grants": []},
			"native": {"command": "bin/native", "grants": []}}}`,
		"py/main.py": "print(1)\n", "py/util.py": "\n", ".venv/pyvenv.cfg": "home = /usr/bin\n", packages + "six.py": "\n",
		"node_modules/a/index.js": "1\n", "node_modules/b/index.js": "2\n", "bin/native": "\x7fELF", "interpreter": "an interpreter",
	}
	for _, c := range []struct{ file, text, refused string }{
		{"notes.txt", "new", ""},
		{"py/util.py", "changed", "py"},
		{"py/new.py", "new", "py"},
		{"py/util.py", "", "py"},
		{packages + "six.py", "changed", "py"},
		{packages + "new.pth", "new", "py"},
		{".venv/pyvenv.cfg", "home = /opt\n", "py"},
		{"node_modules/a/index.js", "changed", "js"},
		{"node_modules/b/index.js", "changed", "js"},
		{"bin/native", "\x7fELF changed", "native"},
		{"interpreter", "another", "js native py"},
		{"touba.manifest.json", replaced(t, files["touba.manifest.json"], `"bin/native"`, `"bin/native", "env": {"MODE": "x"}`), "native"},
		{"touba.manifest.json", replaced(t, files["touba.manifest.json"], `"py/main.py"`, `"py/util.py"`), "py"},
	} {
		l, err := manifest.Layout{Dir: t.TempDir()}.Resolve()
		check(t, err)
		for name, text := range files {
			write(t, l.Dir, name, text)
		}
		h := host(l)
		h.QueryServer = func(*manifest.Manifest, string) (*mcpdef.Server, error) { return new(mcpdef.Server), nil }
		_, err = supplychain.Create(l, supplychain.CreateOptions{Host: h})
		check(t, err)
		k, err := supplychain.Load(l)
		check(t, err)
		write(t, l.Dir, c.file, c.text)
		if c.text == "" {
			check(t, os.Remove(filepath.Join(l.Dir, c.file)))
		}

		p := supplychain.Project{Layout: l}
		p.ManifestData, err = manifest.ReadFile(l)
		check(t, err)
		p.Manifest, err = manifest.Load(l, p.ManifestData)
		check(t, err)
		var refused []string
		for _, name := range p.Manifest.ServerNames() {
			part, problems := k.CheckServer(p, name, h)
			if problems != nil {
				refused = append(refused, name)
				continue
			}
			snapshots, err := supplychain.TakeSnapshots(filepath.Join(t.TempDir(), "code"), l, p.Manifest, part)
			check(t, err)
			dir, err := snapshots.Dir(manifest.ServerRef(name))
			check(t, err)
			needed := map[string]string{"py": packages + "six.py", "js": "node_modules/b/index.js", "native": "bin/native"}[name]
			wantFile(t, dir, needed, files[needed])
			snapshots.Close()
		}
		if got := strings.Join(refused, " "); got != c.refused {
			t.Errorf("%s as %.30q refuses %q, want %q", c.file, c.text, got, c.refused)
		}
	}
}
