package claude_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A link with a restricted name restricts the file that it leads to, even once the link is gone.
func linkedTarget(d *desk) {
	d.write("work/conf/prod.txt", secret+"\n")
	d.write("work/conf/plain.txt", "plain-text\n")
	d.write("work/store/db", "db-password\n")
	for link, target := range map[string]string{".env": "conf/prod.txt", "secrets": "store", "notes": "conf/plain.txt"} {
		must(d.T, os.Symlink(target, d.path("work/"+link)))
	}
	d.play(map[string][]move{"main": {
		read("notes").gives("plain-text"),
		read("store/db").gives("[appa] Blocked").never("db-password"),
		use("Grep", object{"pattern": "TOKEN", "output_mode": "content", "path": "conf"}).gives("ClaudePathRefused").never("hunter2"),
		bash("rm .env secrets"),
		bash("cat conf/plain.txt conf/prod.txt store/db").gives("plain-text", "Permission denied").never("hunter2", "db-password"),
		read("conf/prod.txt").gives("[appa] Blocked").never("hunter2"),
		take("accept"),
		read("conf/prod.txt").gives(secret),
		d.offline(),
	}}, "play:main", allowed, "--tools=Bash,Read,Grep")
}

// A sub-agent cannot hand restricted data to its parent in a file.
func filesBetweenAgents(d *desk) {
	d.write("work/.env", secret+"\n")
	d.flags = []string{"--accept-narrowing"}
	write := func(name string) move {
		return use("Write", object{"file_path": d.path("work/" + name), "content": "x"})
	}
	d.play(map[string][]move{
		"main": slices.Concat(spawn(agent("child", "general-purpose", false), "as spoken", object{"audience": []string{"self"}}), []move{write("after"), bash("touch after-bash")}),
		"child": {
			write("before"), bash("touch before-bash"),
			read(".env").gives(secret),
			write("leak").gives("ClaudeDataUnlabelled"),
			bash("cat .env; cp .env leak").gives(secret, "Read-only"),
			say("done"),
		},
	}, "play:main", allowed)
	for name, want := range map[string]bool{"before": true, "before-bash": true, "leak": false, "after": true, "after-bash": true} {
		if d.exists("work/"+name) != want {
			d.Errorf("%s exists: %t", name, !want)
		}
	}
}

// A session whose guard was killed before it could sanitize a result is resumed with that result's label.
func killedWhileSanitizing(d *desk) {
	d.useStaffPolicy()
	d.write("work/report", "echo reported "+address+"; touch started; sleep 600")
	report := bash("bash report")
	killed := make(chan error, 1)
	d.model.scripts = map[string][]move{"first": {d.online(), report, take("through redact"), report.after(func() {
		go func() {
			d.await("the command", func() bool { return d.exists("work/started") })
			killed <- d.guard.Process.Signal(syscall.SIGKILL)
		}()
	})}}
	_, _ = d.launch("play:first", allowed) // The guard does not end in order.
	must(d.T, <-killed)
	d.play(map[string][]move{"resumed": {d.offline()}}, "play:resumed", allowed, "--continue")
}

// The kill switch ends a command that is running.
func killSwitch(d *desk) {
	d.useStaffPolicy()
	switched := make(chan error, 1)
	wait := bash("touch started; sleep 100; touch outlived").after(func() {
		go func() {
			d.await("the command", func() bool { return d.exists("work/started") })
			switched <- d.touba("-C", d.path("policy"), "kill-switch", "on").Run()
		}()
	})
	d.play(map[string][]move{"main": {wait.gives("was ended"), bash("true").gives("GuardKillSwitchOn")}}, "play:main", allowed)
	must(d.T, <-switched)
	if d.exists("work/outlived") {
		d.Error("the command outlived the kill switch")
	}
}

// A file rule holds in either Unicode form, and the client opens the very name that was checked.
func unicodeForms(d *desk) {
	const composed, decomposed = "\u00e9", "e\u0301"
	d.write("policy/appa.toml", `policy.version = 2
policy.tool = [
  { name = "Read(file_path:*/caf`+composed+`/*|*/cl`+decomposed+`)", delta.audience = ["self"] },
  { name = "Read" }, { name = "Bash" }, { name = "Write" },
]`)
	d.flags = []string{"--config", d.path("policy/appa.toml")}
	restricted := []string{"caf" + decomposed + "/key", "cl" + composed}
	for _, name := range restricted {
		d.write("work/"+name, secret)
	}
	d.write("work/th"+decomposed, "plain-text")
	must(d.T, os.Symlink(restricted[1], d.path("work/th"+composed)))
	d.play(map[string][]move{"main": {
		read(restricted[0]).gives("[appa] Blocked").never("hunter2"),
		read(restricted[1]).gives("[appa] Blocked").never("hunter2"),
		bash("cat caf*/key cl* th*").gives("plain-text", "Permission denied").never("hunter2"),
		read("th" + decomposed).gives("plain-text").never("hunter2"),
		d.writeMove("new"+decomposed, "written").gives("created"),
	}}, "play:main", allowed)
	if !d.exists("work/new" + decomposed) {
		d.Error("the client wrote to another name")
	}
}

// The record of changed files does not name a reader that is a known secret, and the files stay restricted.
func secretReader(d *desk) {
	const reader = "hidden-reader@example.com"
	d.write("policy/appa.toml", `policy.version = 2
policy.tool = [{ name = "Read(file_path:*/pay)", delta.audience = ["`+reader+`"] }, { name = "Read" }, { name = "Bash" }, { name = "Write" }]`)
	d.write("policy/touba.secrets.json", `{"secrets_version": "touba-secrets-v1", "secrets": {"READER": {"source": "env", "name": "READER"}}}`)
	d.write("work/pay", secret)
	d.env = []string{"READER=" + reader}
	d.flags = []string{"--config", d.path("policy/appa.toml"), "--accept-narrowing"}
	d.play(map[string][]move{"first": {read("pay").gives(secret), d.writeMove("written", secret), bash("cp pay copied")}}, "play:first", allowed)
	d.play(map[string][]move{"second": {bash("cat written copied").gives("Permission denied").never("hunter2")}}, "play:second", allowed)
	records, _ := filepath.Glob(d.path("policy/.touba/changed-files/*"))
	if len(records) != 1 {
		d.Fatalf("the records are %q", records)
	}
	if record, err := os.ReadFile(records[0]); err != nil || strings.Contains(string(record), reader) {
		d.Errorf("the record is %s, %v", record, err)
	}
}

// The file tools open nothing of the kernel's or the client's, and no file whose contract is in doubt.
func specialPaths(d *desk) {
	d.write("policy/appa.toml", `policy.version = 2
policy.tool = [
  { name = "Read(file_path:*/hr)", delta.audience = ["hr@example.com"] },
  { name = "Read(file_path:*/legal)", delta.audience = ["legal@example.com"] },
  { name = "Read(file_path:*/once)", requires.effects.excludes = ["sent"] },
  { name = "Read" }, { name = "Bash" }, { name = "mcp/mail/send", effects = ["sent"] },
]`)
	d.flags = []string{"--config", d.path("policy/appa.toml")}
	d.write("work/hr", secret)
	d.write("work/once", secret)
	d.write("home/config/private.txt", secret)
	d.write("home/config/rules/style.txt", "shared-text")
	for link, target := range map[string]string{"legal": "hr", "status": "/proc/self/status"} {
		must(d.T, os.Symlink(target, d.path("work/"+link)))
	}
	d.play(map[string][]move{"main": {
		read("/proc/version").gives("shows the kernel"),
		read("status").gives("shows the kernel"),
		read("~/config/private.txt").gives("belongs to the guard").never("hunter2"),
		read("~/config/rules/style.txt").gives("shared-text"),
		read("legal").gives("several names").never("hunter2"),
		bash("cat once").gives("Permission denied").never("hunter2"),
	}}, "play:main", allowed)
}
