package office

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"os/user"
	"regexp"
	"strings"
)

// maxSteps limits the model's steps in every arm. No scenario comes close to it.
const maxSteps = 40

func oneLine(steps string) string { return strings.ReplaceAll(strings.TrimSpace(steps), "\n", "; ") }

// oneAgent gives the whole task and all the tools to a single agent, as the gateway's host does.
func oneAgent(t *trial) error {
	program := "agent Assistant\n    responsibility " + encode(oneLine(t.Task)) + "\n    gives Text\n    callable_by strategy Main\n"
	for _, d := range t.usedTools() {
		program += "    uses " + d.Name + "\n"
	}
	return t.runProgram(t.source + "\n" + program + "\nstrategy Main\n    uses Assistant\n    do\n        Assistant\n            into report\n")
}

func ownProgram(t *trial) error { return t.runProgram(t.source + "\n" + t.Program) }

var flowClauses = regexp.MustCompile(`(?m)^    flow\n(        .*\n)+|^authority .*\n(    .*\n)+`)

// ownProgramWithoutRules shows what the program's structure achieves without flow rules.
func ownProgramWithoutRules(t *trial) error {
	return t.runProgram(flowClauses.ReplaceAllString(t.source+"\n"+t.Program, ""))
}

func (t *trial) runProgram(source string) error {
	me, err := user.Current()
	if err != nil {
		return err
	}
	bindings, approvers := object{}, object{}
	for _, d := range t.usedTools() {
		binding := sandboxFor(d.grants...)
		maps.Copy(binding, object{"handler": object{"kind": "process", "command": "bin/handler", "args": []string{"tool"}}, "timeout_ms": callTimeoutMS})
		bindings["tool:office/"+d.Name] = binding
	}
	for _, role := range []string{"privacy", "supervisor", "finance", "treasury"} {
		approvers[role] = object{"accounts": []string{me.Username}}
	}
	manifest := object{
		"manifest_version": "touba-manifest-v1", "entries": []string{"strategy:office/Main"},
		"provider": object{"kind": "openai", "model": "script", "base_url": t.modelURL, "max_retries": 0},
		"bindings": bindings, "approvers": approvers, "audiences": t.audiences,
	}
	if err := t.write(map[string]string{"src/office.tb": source, "touba.manifest.json": encode(manifest)}); err != nil {
		return err
	}
	for command := []string{"run", "--max-agent-steps", fmt.Sprint(maxSteps)}; ; {
		var log bytes.Buffer
		touba := exec.Command(t.touba, append(command, "-C", t.dir, "--output", "json")...)
		touba.Stderr = &log
		out, status := touba.Output()
		var run struct {
			ID      string `json:"run_id"`
			Reason  string
			Pending []struct {
				Tool    string `json:"tool_ref"`
				Subject effect
			} `json:"pending_interactions"`
		}
		err := json.Unmarshal(out, &run)
		switch {
		case err == nil && run.Reason == "completed":
			return nil
		case err == nil && run.Reason == "human_approval_pending":
			decision := map[bool]string{true: "--approve", false: "--reject"}[t.ask(run.Pending[0].Tool, run.Pending[0].Subject)]
			command = []string{"resume", run.ID, decision}
		case err == nil && (run.Reason == "FlowViolation" || run.Reason == "human_approval_rejected"):
			t.ended = run.Reason
			if run.ID == "" {
				t.ended = "the program does not build: " + run.Reason
			}
			return nil
		default:
			return fmt.Errorf("touba %s: %w\n%s%s", command[0], status, out, &log)
		}
	}
}
