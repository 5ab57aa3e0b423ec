package sandbox_test

import (
	"os"
	"strings"
	"testing"
)

func reading(paths ...string) binding {
	return binding{grants: []string{"filesystem_read"}, sandbox: object{"read_paths": paths}}
}

func secretIn(path string) string {
	return strings.Replace(secretsFile, "keys/key.txt", path, 1)
}

func TestDotenvFilesAreHiddenUnlessListed(t *testing.T) {
	eachAccount(t, func(t *testing.T, p *project) {
		for _, name := range []string{".env", ".env.local", ".env.example", "data/.env", "data/api/.env", "handlers/.env", "out/.env", "private/real"} {
			p.write(name, "KEY=a-secret-value")
		}
		must(t, os.Symlink("private/real", p.path(".env.linked")))
		p.tries("python", reading("."), "read:.env denied", "read:.env.local denied", "read:data/.env denied", "read:data/api/.env denied",
			"read:handlers/.env denied", "read:.env.linked denied", "read:private/real denied", "read:.env.example ok", "read:data/in.txt ok")
		p.tries("python", binding{}, "read:handlers/.env denied")
		p.tries("python", readWrite("out"), "read:out/.env denied", "write:out/.env denied", "rename:out/.env EBUSY", "write:out/old.txt ok")
		p.tries("python", reading(".", ".env", "data/.env", "handlers/.env"), "read:.env ok", "read:data/.env ok", "read:handlers/.env ok", "read:.env.local denied")
	})
}

func TestOtherProjectsSecretsAreHidden(t *testing.T) {
	eachAccount(t, func(_ *testing.T, p *project) {
		// No look into a granted folder enters node_modules, so only the list can know of this one.
		const other = "../all/node_modules/other"
		p.write(other+"/touba.secrets.json", secretIn("first.txt"))
		p.write("../far/ci.json", secretIn("../all/named.txt"))
		for _, name := range []string{other + "/first.txt", other + "/second.txt", other + "/.env", other + "/notes.txt", "../all/named.txt", "../all/later.txt", "../all/unseen/.touba/lock.key"} {
			p.write(name, "KEY=a-secret-value")
		}
		p.tries("python", reading("../all"), "read:"+other+"/.env ok", "read:../all/named.txt ok", "read:../all/unseen/.touba/lock.key denied")

		p.succeed(p.touba("-C", other, "lock", "keygen"))
		p.succeed(p.touba("-C", "../far", "lock", "keygen", "--private", "../all/release.key"))
		p.succeed(p.touba("-C", "../far", "secret", "list", "--secrets", "ci.json"))
		p.write(other+"/touba.secrets.json", secretIn("second.txt"))
		p.write("../far/ci.json", secretIn("../all/later.txt"))
		cases := []string{"read:" + other + "/notes.txt ok", "list:" + other + "/.touba ok"}
		for _, name := range []string{
			other + "/.touba/lock.key", other + "/touba.secrets.json", other + "/first.txt", other + "/second.txt", other + "/.env",
			"../all/release.key", "../all/named.txt", "../all/later.txt",
		} {
			cases = append(cases, "read:"+name+" denied", "write:"+name+" denied")
		}
		p.tries("python", reading("../all"), cases...)
		p.tries("python", readWrite("../all"), append(cases, "rename:"+other+" EBUSY")...)
		p.tries("python", reading("../all", other+"/.env", other+"/.touba/lock.key"), "read:"+other+"/.env ok", "read:"+other+"/.touba/lock.key ok", "read:"+other+"/first.txt denied")
	})
}

func TestTheListOfProjectsIsOutOfReach(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	p.tries("python", reading(".."), "read:../touba/projects/list.json ENOENT", "read:../beside.txt ok")
	p.fails(writing(p, "../touba/projects"), "HandlerSandboxPathInvalid", "protected")
	p.write("../touba/projects/list.json", `{"projects_version": "touba-projects-v9"}`)
	p.fails(writing(p), "ProjectListInvalid", "move it aside")

	for _, home := range []string{"", "/proc/absent"} {
		p.env = append(p.env, "XDG_CONFIG_HOME=", "HOME="+home, "PATH=/usr/bin:/bin")
		p.gives(writing(p))
	}
}
