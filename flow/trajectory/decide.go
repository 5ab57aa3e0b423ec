package trajectory

import (
	"slices"
	"strconv"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// A Decision has exactly one of its fields.
type Decision struct {
	Release *Release
	Block   *Block
}

// A Release lets one call run, once. [Trajectory.Finish] ends it.
type Release struct {
	// Call has an ID.
	Call flow.Call `json:"call"`
	// Delta and Effects are those of its contract.
	Delta   flow.Label `json:"delta,omitzero"`
	Effects []string   `json:"effects,omitempty"`
	// With Sanitizer or Withhold, the agent must not see the result as it comes.
	Sanitizer string `json:"sanitizer,omitempty"`
	Withhold  bool   `json:"withhold,omitzero"`
	// Spawn says that [Family.StartChild] takes the call's id.
	Spawn bool `json:"spawn,omitzero"`
	// Tags are those of the contract.
	Tags []string `json:"tags,omitempty"`
}

// A verdict is the check of one call, before anything is done about it.
type verdict struct {
	call     flow.Call
	tool     *Tool
	record   callRecord
	contract flow.Contract
	// after is the label once the result is in.
	after   flow.Label
	gaps    []flow.Gap
	narrows bool
	spawns  bool
}

// evaluate is the decision. It completes a verdict that has its call and its memo, and changes nothing else.
func (t *Trajectory) evaluate(q *operation, v *verdict) (err error) {
	policy, history, call, m := q.policy, &t.family.state.History, v.call, &v.record
	v.spawns = (call.Spawn || call.FanOut) && policy.ContextControl

	// The contract: the first that matches, completed by the arguments or written by an annotator.
	if v.tool, err = policy.Match(call); err != nil {
		return err
	}
	if v.tool.Annotator != nil {
		if err := checkDirectPaths(&call, "the annotator"); err != nil {
			return err
		}
		v.contract, m.Annotation, err = q.annotate(v.tool, call, m.Annotation)
	} else {
		err = policy.fillContract(&v.contract, v.tool, call.Arguments)
	}
	if err != nil {
		return err
	}

	// What was settled earlier: the label, or a group's members, may have moved since.
	if m.Sanitized != "" && !q.sanitizerAccepts(policy.sanitizer(m.Sanitized), t.state.Label) {
		m.Sanitized = ""
	}
	if m.Granted != nil && !q.withinPermits(m.Granted) {
		m.Granted = nil
	}

	// The narrowing: what the result would do to the label.
	v.after = t.state.Label.Combine(v.contract.Delta)
	v.narrows = !v.after.Equal(t.state.Label)

	// The gaps: the call's own delta counts. Arguments that a sanitizer wrote have its audience.
	if m.Sanitized == "" {
		v.gaps = q.check(&v.contract.Requires, v.after, history)
	} else {
		sent, rest := flow.Requirements{Contains: v.contract.Requires.Contains}, v.contract.Requires
		rest.Contains = flow.Readers{}
		v.gaps = append(q.check(&rest, v.after, history), q.check(&sent, policy.sanitizer(m.Sanitized).Transition.Apply(v.after), nil)...)
	}
	// A plan needs an authority for every gap, so the first gap shows whether one could be asked.
	if len(v.gaps) > 0 && !v.tool.isBlocked() && slices.ContainsFunc(policy.Authorities, func(a *Authority) bool { return a.Serves(v.tool, v.gaps[0]) }) {
		if err := checkDirectPaths(&call, "an authority"); err != nil {
			return err
		}
	}
	return q.pending()
}

// allowed reports whether nothing stands in the call's way, or a plan that was taken has settled all that does.
func (v *verdict) allowed() bool {
	plan := v.record.Granted
	if plan == nil {
		return len(v.gaps) == 0 && !v.narrows && !v.spawns
	}
	return (!v.narrows || plan.Accept || plan.Withhold || plan.OutputSanitizer != "") &&
		!slices.ContainsFunc(v.gaps, func(g flow.Gap) bool { return !plan.approves(g) })
}

// Propose decides a call. A release reserves the call's effects and narrows the
// label at once, since a host may show a result, or an error's text, before it
// reports it. A block changes neither. An error is no decision, and changes nothing.
func (t *Trajectory) Propose(call flow.Call, answers Answers) (Decision, error) {
	if err := t.checkID(call.ID); err != nil {
		return Decision{}, err
	}
	q, v := t.family.newOperation(answers), verdict{call: call, record: t.state.recordOf(call)}
	if err := t.evaluate(q, &v); err != nil {
		return Decision{}, err
	}
	if v.allowed() {
		return Decision{Release: t.release(&v)}, nil
	}
	block, err := t.block(q, &v)
	return Decision{Block: block}, err
}

// Force releases a call whatever its gaps, for a host that only observes. The
// label and the effects then follow what the agent really did.
func (t *Trajectory) Force(call flow.Call, answers Answers) (*Release, error) {
	if err := t.checkID(call.ID); err != nil {
		return nil, err
	}
	v := verdict{call: call, record: t.state.recordOf(call)}
	if err := t.evaluate(t.family.newOperation(answers), &v); err != nil {
		return nil, err
	}
	v.record.Granted, v.spawns = nil, false
	return t.release(&v), nil
}

func (t *Trajectory) checkID(id string) error {
	if t.state.Running[id] != nil || t.family.state.Spawns[id] != nil {
		return diag.Errorf(errcode.CallUnknown, "a call with the id %q is already running", id).Hintf("give each call an id of its own")
	}
	return nil
}

func (t *Trajectory) release(v *verdict) *Release {
	family := &t.family.state
	r := &Release{Call: v.call, Delta: v.contract.Delta, Effects: v.contract.Effects, Spawn: v.spawns, Tags: v.tool.Tags}
	for taken := r.Call.ID == ""; taken; taken = t.checkID(r.Call.ID) != nil {
		family.IDCount++
		r.Call.ID = "call-" + strconv.FormatUint(family.IDCount, 10)
	}
	if plan := v.record.Granted; plan != nil {
		r.Sanitizer, r.Withhold = plan.OutputSanitizer, plan.Withhold
	}
	if r.Sanitizer == "" && !r.Withhold && v.narrows {
		t.state.narrow(Read{v.call.Tool, r.Call.ID, v.contract.Delta})
	}
	if len(r.Effects) > 0 {
		family.History.Reserve(r.Effects)
		family.Epoch++
	}
	if r.Spawn {
		put(&family.Spawns, r.Call.ID, v.record.Spawn)
	}
	put(&t.state.Running, r.Call.ID, r)
	t.expireBlocks()
	t.state.storeRecord(v.call, callRecord{Denied: v.record.Denied})
	return r
}

// checkDirectPaths refuses to show an annotator or an authority an indirect
// path. They see only the text, and would judge another file than the tool opens.
func checkDirectPaths(c *flow.Call, judge string) error {
	for _, text := range sortedKeys(c.Paths) {
		if path := c.Paths[text]; path.Indirect {
			return diag.Errorf(errcode.CallAmbiguous, "the argument %q holds a path that leads through a symbolic link, a `..` or an escape, which %s cannot follow", path.Argument, judge).
				Hintf("name the file by its real path")
		}
	}
	return nil
}
