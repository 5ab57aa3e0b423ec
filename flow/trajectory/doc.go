// Package trajectory is the guard's engine. It follows an agent that touba does
// not run itself, and decides which of the agent's calls may run and which
// results it may see. It does no I/O and reads no clock.
//
// The engine cannot see inside the agent, so it assumes that any call may
// contain anything that the agent has seen. A [Trajectory] therefore has a
// single [flow.Label], which only becomes stricter. A child agent has a label of
// its own, and can read data without restricting its parent. A [Family] is a
// root trajectory together with its descendants:
//
//	agent := policy.NewFamily(seed, "").Root()
//	decision, err := agent.Propose(call, answers)
//
// [Trajectory.Propose] finds the call's contract in the [Policy] and checks it
// with [flow.Requirements.Check]. A [Release] lets the call run, and
// [Trajectory.Finish] then says what the agent may see of the result. A [Block]
// offers remedies, such as accepting a stricter label, asking an authority or
// running a sanitizer. [Trajectory.Take] carries out one of them.
//
// When an operation needs an external service, it changes nothing and returns
// [Questions] as its error. The host gets the answers and repeats the operation.
// The same operations with the same answers always give the same decisions.
package trajectory
