package sandbox_test

import (
	"os"
	"path/filepath"
	"testing"

	"touba/internal/testbin"
)

const secretsFile = `{"secrets_version": "touba-secrets-v1", "secrets": {"KEY": {"source": "dotenv", "path": "keys/key.txt", "name": "KEY"}}}`

// protectedProject has a second binding with code of its own, and a secret in a file.
func protectedProject(t *testing.T) *project {
	t.Helper()
	p := ownProject(t)
	p.write("other/tool.js", "")
	p.write("lib/shared.js", "")
	p.write("keys/key.txt", "KEY=a-secret-value")
	p.write("keys/readme.txt", "")
	p.write("touba.secrets.json", secretsFile)
	p.write("../runtime/bin/node", "")
	p.write("../runtime/lib/core.js", "")
	p.others["tool:main/Other"] = object{
		"handler": process(p.outside+"/runtime/bin/node", "other/tool.js"), "grants": []string{}, "sandbox": object{"code_paths": []string{"lib/shared.js"}},
	}
	return p
}

func writing(p *project, paths ...string) binding {
	return binding{p.probe("native", "write:out/started"), []string{"filesystem_write"}, object{"write_paths": append(paths, "out")}}
}

func TestNoWritePathReachesAProtectedPath(t *testing.T) {
	t.Parallel()
	p := protectedProject(t)
	for _, path := range []string{
		".", "..", "/", "src", "src/main.tb", "src/absent", "appa.toml", "touba.air.json", "touba.manifest.json",
		"touba.lock.json", "touba.lock.sigstore.json", "touba.secrets.json", "keys", "keys/key.txt", ".touba", ".touba/code",
		"handlers", "handlers/probe", "other", "other/absent", "lib", "lib/shared.js", "out/../src",
		"../runtime", "../runtime/bin/node", "../runtime/lib/core.js", "/usr/lib", "/etc",
		testbin.Launcher(t), testbin.Touba(t), filepath.Dir(testbin.Launcher(t)),
	} {
		p.fails(writing(p, path), "HandlerSandboxPathInvalid", "protected", "that holds only data")
	}
	if p.has("out/started") {
		t.Fatal("a refused handler started")
	}
	if p.gives(writing(p, "data")); !p.has("out/started") {
		t.Error("with a folder of data, the handler did not write")
	}
}

func TestNoLinkLeadsAGrantAstray(t *testing.T) {
	t.Parallel()
	p := protectedProject(t)
	must(t, os.Symlink("src", p.path("to-sources")))
	must(t, os.Symlink("../data", p.path("out/link")))
	must(t, os.Symlink(p.outside+"/beside.txt", p.path("away")))
	must(t, os.Link(p.path("keys/key.txt"), p.path("hard.txt")))

	p.write("../elsewhere/main.tb", "module more.main\n")
	must(t, os.Symlink(p.outside+"/elsewhere", p.path("data/hop")))
	must(t, os.Mkdir(p.path("src"), 0o755))
	must(t, os.Symlink("../data/hop", p.path("src/more")))
	p.fails(writing(p, "data"), "HandlerSandboxPathInvalid", "a link to the protected")
	must(t, os.Remove(p.path("src/more")))

	p.fails(writing(p, "to-sources"), "HandlerSandboxPathInvalid", "is protected")
	p.fails(writing(p, "out/link"), "HandlerSandboxPathInvalid", "lies in a write path")
	p.fails(writing(p, "away"), "HandlerSandboxPathInvalid", "leaves the project")
	p.fails(writing(p, "hard.txt"), "HandlerSandboxPathInvalid", "another name of")
}

func TestPathsThatCannotBeRead(t *testing.T) {
	t.Parallel()
	p := protectedProject(t)
	listen(t, "unix", p.path("data/a.sock"))
	must(t, os.Symlink("loop", p.path("data/loop")))
	for path, cause := range map[string]string{
		".touba": "is protected", ".touba/code": "which is protected", "touba.secrets.json": "is protected", "keys/key.txt": "is protected",
		"/": "covers /tmp", "/tmp": "covers /tmp", "/proc": "lies in /proc", "/sys/kernel": "lies in /sys", "/dev/null": "lies in /dev",
		"data/loop": "cannot be reached", "absent": "does not exist", "data/a.sock": "neither a file nor a folder",
	} {
		p.fails(binding{p.probe("native"), []string{"filesystem_read"}, object{"read_paths": []string{path}}}, "HandlerSandboxPathInvalid", cause)
	}
}

func TestReadingTheProjectLeavesOutItsSecrets(t *testing.T) {
	t.Parallel()
	p := protectedProject(t)
	p.write("__pycache__/json.pyc", "")
	for _, path := range []string{".", ".."} {
		p.tries("python", binding{grants: []string{"filesystem_read"}, sandbox: object{"read_paths": []string{path}}},
			"read:private/note.txt ok", "read:src/main.tb ok", "names:keys readme.txt",
			"read:keys/key.txt ENOENT", "read:touba.secrets.json ENOENT", "list:.touba ENOENT", "list:__pycache__ ENOENT")
	}
}

// A mask would fall off when the host saves the file by renaming a new one over it.
func TestASecretSavedDuringACallStaysHidden(t *testing.T) {
	t.Parallel()
	p := protectedProject(t)
	p.bind(binding{
		p.python("open('out/started', 'w').close()\nwhile not os.path.exists('data/go'): time.sleep(0.01)\nanswer(os.listdir('keys'))"),
		[]string{"filesystem_read", "filesystem_write"}, object{"read_paths": []string{"."}, "write_paths": []string{"out"}},
	})
	go func() {
		for !p.has("out/started") && t.Context().Err() == nil {
			pause()
		}
		_ = os.WriteFile(p.path("keys/new"), []byte("KEY=a-newer-value"), 0o644)
		_ = os.Rename(p.path("keys/new"), p.path("keys/key.txt"))
		_ = os.WriteFile(p.path("data/go"), nil, 0o644)
	}()
	if got := p.succeed(p.touba("run")); got != "['readme.txt']\n" {
		t.Errorf("the handler sees %s", got)
	}
}

func TestAPolicysIncludesAreProtected(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	p.write("appa.toml", "include = [\"rules/more.toml\"]\n[policy]\nversion = 2\n")
	p.write("rules/more.toml", "[policy]\nversion = 2\n")
	p.fails(writing(p, "rules"), "HandlerSandboxPathInvalid", `holds "rules/more.toml", which is protected`)
	p.gives(writing(p, "data"))
}
