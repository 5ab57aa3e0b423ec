package compiler_test

import (
	"slices"
	"strings"
	"testing"

	"touba/air"
	"touba/compiler"
)

// outline expands a program that is written with a tab for each level. "NAME:" declares a strategy
// that uses every other callable that it names, and "approve" is an approval statement.
func outline(text string) string {
	source := "module m\nenum Verdict\n\tyes\n\tno\ntool Pay\n\tgives Boolean\ntool Look\n\tgives Boolean\ntool Gated\n\tgives Boolean\n\thuman.approve\n"
	for declaration := range strings.SplitSeq(text, "\n\n") {
		head, body, isBody := strings.Cut(declaration, ":\n")
		if !isBody {
			source += declaration + "\n"
			continue
		}
		body, rescue, _ := strings.Cut(body, "\nfallback ")
		head, gives, typed := strings.Cut(head, " gives ")
		if !typed {
			gives = "Boolean"
		}
		if !strings.Contains(head, " ") {
			head = "strategy " + head
		}
		source += head + "\n\tgives " + gives + "\n"
		for _, name := range []string{"Pay", "Look", "Gated", "Main", "Step", "Check", "Clerk"} {
			if slices.Contains(strings.Fields(body+" "+rescue), name) {
				source += "\tuses " + name + "\n"
			}
		}
		source += "\tdo\n"
		for line := range strings.SplitSeq(body, "\n") {
			indent := "\t\t" + line[:len(line)-len(strings.TrimLeft(line, "\t"))]
			source += indent + strings.Replace(strings.TrimSpace(line), "approve", "human.approve\n"+indent+"\twith context as 1\n"+indent+"\tinto decision", 1) + "\n"
		}
		if rescue != "" {
			source += "\ton failure handler\n\t\tfallback " + rescue + "\n"
		}
	}
	return strings.ReplaceAll(source, "\t", "    ")
}

func TestBehindApproval(t *testing.T) {
	const (
		look    = "Look\n\tinto x\n"
		fanout  = "\n\tmax_concurrency 1\n\tmax_items 9\n\tinto all\n"
		checked = "Main:\nCheck\n\tinto ok\n"
		clerk   = "\n\nagent Clerk\n\tresponsibility \"r\"\n\tgives Boolean\n\tuses Pay\n\tcallable_by strategy Main"
	)
	for name, c := range map[string]struct{ program, want string }{
		"after":                      {"Main:\nLook\napprove\nPay\ngive true", "Pay"},
		"also before":                {"Main:\nPay\napprove\nPay\ngive true", ""},
		"also elsewhere":             {"Main:\napprove\nPay\ngive true\n\nStep:\nPay\ngive true", ""},
		"through a skill":            {"Main:\napprove\nStep\ngive true\n\nskill Step:\nPay\ngive true", "Step Pay"},
		"through an agent":           {"Main:\napprove\nClerk\ngive true" + clerk, "Clerk Pay"},
		"an agent before":            {"Main:\nClerk\napprove\nPay\ngive true" + clerk, ""},
		"an agent that nobody calls": {"Main:\napprove\nPay\ngive true" + clerk, "Pay"},
		"in a branch":                {"Main:\n" + look + "if x\n\tapprove\n\tPay\ngive true", "Pay"},
		"one branch asks":            {"Main:\n" + look + "if x\n\tapprove\nPay\ngive true", ""},
		"each branch asks or ends":   {"Main:\n" + look + "if x\n\tapprove\nelse\n\tstop\nPay\ngive true", "Pay"},
		"on rejected":                {"Main:\napprove\n\ton rejected\n\t\tLook\n\t\tstop\ngive true", "Look"},
		"in a loop":                  {"Main:\n" + look + "while x\n\tapprove\n\tPay\ngive true", "Pay"},
		"a loop that may not run":    {"Main:\nfor n in [m for m in [1] if m > 1]\n\tapprove\nPay\ngive true", ""},
		"a loop that runs":           {"Main:\nfor n in [1]\n\tapprove\nPay\ngive true", "Pay"},
		"in parallel":                {"Main:\napprove\nparallel Pay\n\teach n in [1]" + fanout + "give true", "Pay"},
		"after parallel":             {"Main:\nparallel Gated\n\teach n in [1]" + fanout + "Pay\ngive true", "Pay"},
		"after a tool that waits":    {"Main:\nGated\nPay\ngive true", "Pay"},
		"a helper asks":              {"Main:\nCheck\nPay\ngive true\n\nCheck:\napprove\ngive true", "Pay"},
		"a helper refuses unasked":   {checked + "if not ok\n\tstop\nPay\ngive true\n\nCheck:\n" + look + "if x\n\tgive false\napprove\ngive true", "Pay"},
		"a helper allows unasked":    {checked + "if ok\n\tPay\ngive true\n\nCheck:\n" + look + "if x\n\tgive true\napprove\ngive true", ""},
		"a helper's enum":            {checked + "if ok == Verdict.yes and true\n\tPay\ngive true\n\nCheck gives Verdict:\n" + look + "if x\n\tgive Verdict.no\napprove\ngive Verdict.yes", "Pay"},
		"a helper's optional":        {checked + "if present ok as a\n\tPay\ngive true\n\nCheck gives Optional of Approval:\n" + look + "if x\n\tgive none(Approval)\napprove\ngive some(decision)", "Pay"},
		"a fallback after":           {"skill Step:\napprove\nLook\ngive true\nfallback Pay", "Look Pay"},
		"a fallback before":          {"skill Step:\nLook\napprove\ngive true\nfallback Pay", ""},
		"recursion":                  {"Main:\napprove\nPay\nMain\ngive true", "Pay"},
		"a cycle":                    {"Main:\napprove\nCheck\ngive true\n\nCheck:\nPay\nMain\ngive true", "Check Pay"},
		"after recursion":            {"Main:\n" + look + "if x\n\tMain\n\tPay\ngive true\n\nStep:\napprove\nPay\ngive true", ""},
		"a trigger's strategy": {"Main:\napprove\nStep\ngive true\n\nStep:\nPay\ngive true\n\n" +
			"trigger G\n\ton schedule \"every 1m\"\n\truns strategy Step\n\tlimits\n\t\tmax_runs_per_day as 1\n\t\ttimeout_ms as 1", ""},
	} {
		program, diags := compiler.Compile([]compiler.Source{{Path: "m.tb", Text: []byte(outline(c.program))}})
		if program == nil {
			t.Errorf("%s: %v", name, diags)
			continue
		}
		behind := program.BehindApproval(func(tool *air.Callable) bool { return tool.Approval != nil })
		var got []string
		for _, callable := range program.Callables {
			if behind[callable.Ref] {
				got = append(got, callable.Ref.Name())
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
