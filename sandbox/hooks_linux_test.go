package sandbox_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"touba/internal/testbin"
	"touba/sandbox"
)

// shell runs commands on the host, in the project, with a git that has a name.
func (p *project) shell(script string) string {
	p.t.Helper()
	testbin.NeedProgram(p.t, "git")
	return p.succeed(p.command("/bin/sh", "-ec", `git() { command git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always "$@"; }
repo() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m first; }
`+script))
}

func (p *project) listing(dir string) string { return p.shell("find " + dir + " | sort") }

func readWrite(paths ...string) binding {
	return binding{grants: []string{"filesystem_read", "filesystem_write"}, sandbox: object{"read_paths": paths, "write_paths": paths}}
}

func TestHooksAndSettingsAreReadOnly(t *testing.T) {
	eachAccount(t, func(t *testing.T, p *project) {
		p.shell(`repo all/one; repo all/group/two; git init -q --bare all/bare.git
cd all/one; mkdir scripts tools .claude; touch scripts/linked scripts/other shared.conf .mcp.json
ln -s ../../scripts/linked .git/hooks/pre-push
git submodule -q add ../group/two sub; git worktree add -q ../tree
git config include.path ../shared.conf; git config includeIf.onbranch:x.path absent.conf; git config extensions.worktreeConfig true
git config -f shared.conf core.hooksPath tools/hooks
touch .git/watch scripts/strip; git config filter.x.clean "python3 scripts/strip %f"; echo '[core] fsmonitor = .git/watch' >> .git/config
rm -r ../group/two/.git/hooks`)
		before := p.listing("all")
		var cases []string
		for _, path := range []string{
			"one/.git/config", "one/.git/hooks/pre-commit", "one/.git/commondir", "one/.git/config.worktree", "one/.git/absent.conf",
			"one/.git/watch", "one/scripts/strip", "one/shared.conf", "one/tools/hooks/pre-commit", "one/scripts/linked", "one/.claude/settings.json", "one/.mcp.json",
			"one/sub/.git", "one/.git/modules/sub/config", "one/.git/modules/sub/hooks/pre-commit",
			"tree/.git", "tree/tools/hooks/pre-commit", "one/.git/worktrees/tree/commondir", "one/.git/worktrees/tree/config.worktree",
			"group/two/.git/hooks/pre-commit", "group/two/.git/config.worktree", "bare.git/config", "bare.git/hooks/update",
		} {
			cases = append(cases, "write:all/"+path+" denied")
		}
		for _, top := range []string{"group/two", "one/sub", "tree"} {
			cases = append(cases, "write:all/"+top+"/.claude/settings.json EROFS", "write:all/"+top+"/.mcp.json EISDIR")
		}
		for _, path := range []string{"one/.git", "one/.git/hooks", "one/.git/config", "one", "group", "one/tools"} {
			cases = append(cases, "rename:all/"+path+" EBUSY")
		}
		cases = append(cases, "read:all/one/.git/config ok", "write:all/one/scripts/other ok", "write:all/one/.git/description ok")
		p.tries("python", readWrite("all"), cases...)
		if after := p.listing("all"); after != before {
			t.Errorf("the tree was\n%s\nand is\n%s", before, after)
		}

		p.tries("python", readWrite("all/group/two"), "write:all/group/two/.claude/settings.json EROFS", "write:all/group/two/.mcp.json EISDIR")
		p.tries("python", readWrite("all/one/.git"), "write:all/one/.git/hooks/pre-commit EROFS", "write:all/one/.git/description ok")
		p.tries("python", readWrite("all/one/tools"), "write:all/one/tools/hooks/pre-commit EROFS")
		if after := p.listing("all"); after != before {
			t.Errorf("the tree was\n%s\nand is\n%s", before, after)
		}
	})
}

// One call must not be able to hide a repository from the search of the next.
func TestARepositoryCannotBeHiddenFromTheNextLaunch(t *testing.T) {
	eachAccount(t, func(t *testing.T, p *project) {
		p.shell("repo all/a/b/deep; repo all/closed/r; git init -q --bare all/bare.git; rm all/bare.git/HEAD")
		b := readWrite("all")
		b.handler = p.python("for i in range(1100): os.mkdir(f'all/{i}')\nanswer('')")
		p.gives(b)
		p.tries("python", b, "write:all/a/b/deep/.git/hooks/pre-commit EROFS", "write:all/bare.git/hooks/update EROFS", "write:all/a/b/deep/file ok")

		// Root can search any folder.
		if p.account.name == "ordinary" {
			must(t, os.Chmod(p.path("all/closed"), 0o300))
			defer func() { must(t, os.Chmod(p.path("all/closed"), 0o755)) }()
			p.tries("python", b, "write:all/closed/r/.git/hooks/pre-commit denied", "chmod:all/closed EROFS")
		}
	})
}

func TestAHookListedByNameIsWritable(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	p.shell("repo r; touch r/.git/hooks/listed")
	p.tries("python", readWrite("r", "r/.git/hooks/listed"), "write:r/.git/hooks/listed ok", "write:r/.git/hooks/other EROFS")
	p.tries("python", readWrite("r", "r/.git/hooks"), "write:r/.git/hooks/other ok", "write:r/.git/config EROFS")
	b := readWrite("r")
	b.handler = p.python("open('r/.git/config', 'a')")
	p.fails(b, "ToolHandlerSandboxAccessDenied", "list it by name")
}

func TestAHooksFolderThatIsALinkIsRefused(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	p.shell("repo r; mv r/.git/hooks r/hooks; ln -s ../hooks r/.git/hooks")
	p.fails(writing(p, "r"), "HandlerSandboxPathInvalid", "leads through a link")
}

func TestGitWorksBesideFrozenHooks(t *testing.T) {
	eachAccount(t, func(t *testing.T, p *project) {
		p.shell("repo r; repo lib; git -C r submodule -q add ../lib sub; git -C r commit -qm sub")
		b := readWrite("r")
		b.grants = append(b.grants, "process")
		b.handler = p.python(`
import subprocess
open('r/new.txt', 'w').write('new')
for command in 'checkout -q -b work', 'add -A', 'commit -qm second', '-C sub commit -q --allow-empty -m inner', 'checkout -q -':
    subprocess.run(['/usr/bin/git', '-c', 'user.name=t', '-c', 'user.email=t@example.com', '-C', 'r', *command.split()], check=True)
answer('')`)
		p.gives(b)
		if got := p.shell("git -C r ls-tree --name-only work"); got != ".gitmodules\nnew.txt\nsub\n" {
			t.Errorf("the commit holds %q", got)
		}
	})
}

// waiting starts a process that goes on until it is stopped.
func waiting(t *testing.T, policy sandbox.Policy) *sandbox.Process {
	t.Helper()
	process, err := sandbox.Start(t.Context(), policy, sandbox.Call{MaxOutput: 1 << 16})
	must(t, err)
	t.Cleanup(process.Stop)
	return process
}

func TestAPlaceholderLastsUntilItsLastLaunchEnds(t *testing.T) {
	p, policy := direct(t, "input()")
	p.shell("repo r")
	policy.Write = []string{p.path("r")}
	if must(t, sandbox.Check(policy)); p.has("r/.git/commondir") {
		t.Error("a check made a placeholder")
	}
	first, second := waiting(t, policy), waiting(t, policy)
	if first.Stop(); !p.has("r/.git/commondir") {
		t.Error("the first launch removed what the second relies on")
	}
	if got := p.shell("git -C r commit -q --allow-empty -m host; git -C r status --short"); got != "" {
		t.Errorf("git on the host sees %q", got)
	}
	if second.Stop(); slices.ContainsFunc([]string{"r/.git/commondir", "r/.claude", "r/.mcp.json"}, p.has) {
		t.Errorf("a placeholder is left:\n%s", p.listing("r"))
	}
}

func TestAHundredRepositoriesAreProtectedAndStayClean(t *testing.T) {
	p, policy := direct(t, "input()")
	p.shell(`repo all/0; repo lib; git -C all/0 submodule -q add ../../lib sub; git -C all/0 commit -qm sub
for i in $(seq 100); do git init -q --template= all/$i; done`)
	before := p.listing("all")
	policy.Write = []string{p.path("all")}
	process := waiting(t, policy)
	for _, path := range []string{"0/sub/.claude", "0/sub/.mcp.json", "100/.claude", "100/.mcp.json"} {
		if !p.has("all/" + path) {
			t.Errorf("%s has no placeholder", path)
		}
	}
	if got := p.shell("for r in 0 0/sub 100; do git -C all/$r status --short --untracked-files=all; done"); got != "" {
		t.Errorf("git on the host sees %q", got)
	}
	process.Stop()
	if p.listing("all") != before {
		t.Error("a placeholder is left")
	}
}

func TestAWritePathThatCannotBeProtectedIsRefused(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	p.shell(`repo broken; printf '[core\nhooksPath = x' >> broken/.git/config
mkdir many; cd many; mkdir -p $(seq -f %g/.git 130)`)
	before := p.listing("many")
	p.fails(writing(p, "broken"), "HandlerSandboxPathInvalid", "cannot be parsed")
	p.fails(writing(p, "many"), "HandlerSandboxUnsupportedPolicy", "mounts, and the limit is")
	if p.has("out/started") || p.listing("many") != before {
		t.Error("a refused handler started, or a placeholder is left")
	}
}

func TestAProcessEndsWhenTheHostReplacesAFrozenFile(t *testing.T) {
	p, policy := direct(t, "input()")
	p.shell("repo r")
	policy.Write = []string{p.path("r")}
	process := waiting(t, policy)
	p.shell("git -C r config user.name other")
	if result, err := process.Wait(); err != nil || result.Ending != sandbox.ProtectionLost {
		t.Errorf("it ends with %+v, %v", result, err)
	}
}

func TestTheAccountsHooksPathCounts(t *testing.T) {
	p, policy := direct(t, "import os; print(os.access('out/hooks', os.W_OK), os.access('out', os.W_OK))")
	must(t, os.Mkdir(p.path("out/hooks"), 0o755))
	policy.Write = []string{p.path("out")}
	t.Setenv("HOME", p.outside)
	for config, want := range map[string]string{"": "True True", "[Core]\r\n\thooksPath = \"~/project/out/hooks\" ; shared\r\n": "False True"} {
		p.write("../.gitconfig", config)
		if got := strings.TrimSpace(output(t, policy, sandbox.Call{})); got != want {
			t.Errorf("with %q: %s, want %s", config, got, want)
		}
	}
}
