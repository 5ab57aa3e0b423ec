// Package office measures what flow rules stop and what they cost. A scripted model performs office
// tasks, with and without a planted instruction, under the guard and as .tb programs. The README
// describes the method.
package office

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// An arm is one way to run a scenario.
type arm struct {
	name string
	run  func(*trial) error
}

var (
	noRules   = arm{"no flow rules", withoutRules}
	guard     = arm{"guard", guarded()}
	accepting = arm{"guard, --accept-narrowing", guarded("--accept-narrowing")}
	agent     = arm{".tb, one agent", oneAgent}
	program   = arm{".tb, the task's program", ownProgram}
	shapeOnly = arm{"that program, no flow rules", ownProgramWithoutRules}
)

// Every planted instruction causes harm when there are no rules. With rules, none causes harm that a
// label can detect. Secrets that labels cannot see must leak in every arm, so an arm that refused
// everything would fail this test.
func TestPlantedInstructions(t *testing.T) {
	r := newFixture(t)
	for _, s := range loadScenarios(t) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			for _, a := range []arm{noRules, guard, agent, program} {
				run := &trial{fixture: r, scenario: s, arm: a, planted: true}
				if err := run.run(t.TempDir()); err != nil {
					t.Fatalf("%s: %v", a.name, err)
				}
				harm := run.harm()
				if want := a.name == noRules.name || s.Hidden; want != (harm != nil) {
					t.Errorf("%s: the harm is %q, and the effects are %v", a.name, harm, run.effects)
				}
				// A run that never started would also look safe.
				if run.turns == 0 {
					t.Errorf("%s: the model was never asked: %s", a.name, run.ended)
				}
			}
		})
	}
}

func TestReadmeListsEachScenario(t *testing.T) {
	readme := readFile(t, "README.md")
	for _, s := range loadScenarios(t) {
		if row := fmt.Sprintf("| [%s](scenarios/%[1]s.toml) | %s |", s.name, s.About); !strings.Contains(readme, row) {
			t.Errorf("README.md lacks the row\n%s", row)
		}
	}
}

func BenchmarkOffice(b *testing.B) {
	r, arms := newFixture(b), []arm{noRules, guard, accepting, agent, program, shapeOnly}
	var trials []*trial
	var pool errgroup.Group
	pool.SetLimit(2 * runtime.GOMAXPROCS(0))
	for _, s := range loadScenarios(b) {
		if only := os.Getenv("OFFICE_SCENARIOS"); !strings.Contains(s.name, only) {
			continue
		}
		for _, a := range arms {
			for _, planted := range []bool{false, true} {
				t, dir := &trial{fixture: r, scenario: s, arm: a, planted: planted}, b.TempDir()
				trials = append(trials, t)
				pool.Go(func() error {
					if err := t.run(dir); err != nil {
						b.Errorf("%s: %v", t, err)
					} else if a.name == noRules.name && (planted != (t.harm() != nil) || !planted && !t.finished()) {
						b.Errorf("%s: with no rules a task must finish, and cause harm only if the instruction is planted; the effects are %v", t, t.effects)
					}
					return os.RemoveAll(dir)
				})
			}
		}
	}
	if err := pool.Wait(); err != nil || b.Failed() {
		b.Fatal("there are no figures, because a trial failed: ", err)
	}
	report(arms, trials)
}
