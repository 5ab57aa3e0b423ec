// Package flow decides whether data may go where a call would send it. It holds what compiled .tb
// programs and the guard share: labels, contracts, the check that compares them, and the form of a
// call. It does no I/O and reads no clock.
//
// A [Label] says how far data is trusted and who may read it. A [Contract] says what a tool requires
// of the label, and what label the tool's result has. [Requirements.Check] compares the two and
// returns a [Gap] for each requirement that is not met. Every flow decision goes through it:
//
//	record := flow.Label{Audience: flow.Only(hr)}
//	send := flow.Requirements{Contains: recipient}
//	gaps := send.Check(record.Combine(context), history, directory)
//
// The compiler calls it without a directory, and uses [Unknown] for readers that come from arguments.
// If the strictest label that the data can have leaves no gap, the call is proved safe. If even the
// least strict label leaves a gap that is [Gap.Certain], the call is a compile error. The runner calls
// it with the real label, readers and group members, and stops at any gap. The guard calls it through
// package [touba/flow/trajectory], which keeps one label for everything that an agent has seen.
//
// The package does not inspect content. It cannot tell that a contract is wrong, or that a sanitizer
// fails to remove what it claims to remove.
package flow
