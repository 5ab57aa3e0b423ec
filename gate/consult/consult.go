// Package consult puts the flow engine's questions to the parts that a policy
// binds: annotators, authorities, sanitizers, membership sources and context providers.
//
//	decision, err := consult.Settle(ctx, client, func(a trajectory.Answers) (trajectory.Decision, error) {
//		return agent.Propose(call, a)
//	})
//
// It carries answers and does not judge them: the engine checks each against the policy.
package consult

import (
	"context"

	"touba/internal/errcode"
	"touba/internal/jsonenc"

	stdjson "encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"touba/flow/appa"
	"touba/flow/trajectory"
	"touba/gate/launch"
	"touba/internal/diag"
	"touba/secrets"
	"touba/trace/event"
)

const (
	maxCommands = 8
	maxAtOnce   = 32
)

// Options are what a [Client] needs beside the policy. Each may be left out,
// and a part that needs it then gives no answer.
type Options struct {
	// Launcher starts a service's command in its sandbox.
	Launcher *launch.Launcher
	// Trace returns once an event of a command is durable: its start, or a connection. If it
	// fails, the command does not start or connect. Its calls may overlap. A replay has none.
	Trace func(context.Context, event.Data) error
	// Vault holds the secrets that are masked, and may hold the model's key.
	Vault *secrets.Vault
	// Review asks a person, for the built-in "hitl".
	Review func(context.Context, trajectory.Question) (approved bool, reason string, err error)
	// StandIn answers in the place of the bound part, unless it returns nil.
	StandIn func(trajectory.Question) []byte
	// Log gets each answer before the engine does, one call at a time for each
	// operation. If it fails, so does the operation.
	Log func(Record) error
}

// A Record is one question with what came of it. Known secrets are masked in it.
type Record struct {
	Question trajectory.Question `json:"question"`
	// Via is "url", "command", "stand-in", or the name of a built-in.
	Via    string             `json:"via"`
	Answer stdjson.RawMessage `json:"answer,omitempty"`
	// Error says why there is no answer. Detail adds the part's own words,
	// which may quote what it was shown, and so are not for the agent.
	Error      string `json:"error,omitempty"`
	Detail     string `json:"detail,omitempty"`
	DurationMS int64  `json:"duration_ms"`
}

// A Client reaches the outside parts of one policy. It is safe for concurrent use.
type Client struct {
	externals *appa.Externals
	options   Options
	// commands and models hold a token for each request under way.
	commands, models chan struct{}
}

// New makes a client. It asks nothing yet.
func New(externals *appa.Externals, options Options) *Client {
	c := &Client{externals: externals, options: options, commands: make(chan struct{}, maxCommands)}
	if externals.LLM != nil {
		c.models = make(chan struct{}, externals.LLM.MaxConcurrent)
	}
	return c
}

// With returns a client that shares this one's limits, with other options. A
// host uses it to give one request its own Review and Log.
func (c *Client) With(change func(*Options)) *Client {
	other := *c
	change(&other.options)
	return &other
}

// Settle repeats an operation of the engine until it has no question left. The
// operation may take a lock, which is then free while the questions are out.
func Settle[T any](ctx context.Context, c *Client, operation func(trajectory.Answers) (T, error)) (T, error) {
	var answers trajectory.Answers
	for {
		result, err := operation(answers)
		questions, open := errors.AsType[trajectory.Questions](err)
		if !open {
			return result, err
		}
		if answers == nil {
			answers = trajectory.Answers{}
		}
		if err := c.answer(ctx, questions, answers); err != nil {
			return result, err
		}
	}
}

// answer asks all the questions at once, and logs them in their order.
func (c *Client) answer(ctx context.Context, questions trajectory.Questions, answers trajectory.Answers) error {
	if c.options.Vault != nil {
		// A search learns the secrets that were set since the last one, which masking does not.
		c.options.Vault.Find("")
	}
	records := make([]Record, len(questions))
	var asking sync.WaitGroup
	slots := make(chan struct{}, maxAtOnce)
	for i, q := range questions {
		slots <- struct{}{}
		asking.Go(func() {
			records[i] = c.ask(ctx, q)
			<-slots
		})
	}
	asking.Wait()
	for i, r := range records {
		if c.options.Log != nil {
			if err := c.options.Log(c.masked(r)); err != nil {
				return diag.Errorf(errcode.ConsultLogFailed, "cannot log the answer of the %s %q: %v", r.Question.Kind.ServiceType(), r.Question.Name, err).
					Hintf("check the log's permissions and free space; an answer that is not logged is not used")
			}
		}
		if r.Error != "" {
			answers.Add(questions[i], nil, errors.New(r.Error))
		} else {
			answers.Add(questions[i], r.Answer, nil)
		}
	}
	return nil
}

// A failure is why a part gave no answer, with its own words kept apart.
type failure struct{ cause, detail string }

func (f *failure) Error() string { return f.cause }

func failf(detail any, format string, args ...any) error {
	return &failure{fmt.Sprintf(format, args...), fmt.Sprint(detail)}
}

func (c *Client) ask(ctx context.Context, q trajectory.Question) Record {
	r, start := Record{Question: q}, time.Now()
	var err error
	if r.Via, r.Answer, err = c.route(ctx, q); err != nil {
		r.Answer, r.Error = nil, err.Error()
		if f, ok := errors.AsType[*failure](err); ok {
			r.Detail = f.detail
		}
	} else if q.Kind == trajectory.AskAuthority {
		r.Answer = []byte(jsonenc.ReplaceScalars(string(r.Answer), c.maskReason))
	}
	r.DurationMS = time.Since(start).Milliseconds()
	return r
}

func (c *Client) route(ctx context.Context, q trajectory.Question) (via string, answer []byte, err error) {
	if c.options.StandIn != nil {
		if answer := c.options.StandIn(q); answer != nil {
			return "stand-in", answer, nil
		}
	}
	switch b := c.externals.Bindings[appa.Service{Kind: q.Kind, Name: q.Name}]; {
	case b == nil:
		return "", nil, errors.New("it has no binding")
	case b.URL != "":
		answer, err = c.post(ctx, b, q)
		return "url", answer, err
	case b.Command != nil:
		answer, err = c.run(ctx, b, q)
		return "command", answer, err
	default:
		answer, err = c.builtin(ctx, b.Builtin, q)
		return b.Builtin, answer, err
	}
}

func (c *Client) masked(r Record) Record {
	for _, document := range []*stdjson.RawMessage{(*stdjson.RawMessage)(&r.Question.Artifact), &r.Answer} {
		if *document != nil {
			*document = c.maskDocument(*document)
		}
	}
	r.Error, r.Detail = c.maskKnown("", r.Error), c.maskKnown("", r.Detail)
	return r
}

// acquire takes one of a limited number of places, and returns how to give it back.
func acquire(ctx context.Context, places chan struct{}) (release func(), err error) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	case <-ctx.Done():
		return nil, failf(context.Cause(ctx), "the wait for its turn was ended")
	}
}
