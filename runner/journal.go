package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/air"
	"touba/gate"
	"touba/gate/provider"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/strictjson"
	"touba/runner/internal/interp"
	"touba/supplychain"
	"touba/trace"
)

// The keys of a journal, and the starts of those that end in a call path or a
// request's identifier. The interpreter adds its own.
const (
	originKey   = "origin"
	clockKey    = "clock"
	waitingKey  = "waiting"
	callKey     = "call:"
	replyKey    = "reply:"
	shownKey    = "shown:"
	screenKey   = "screened:"
	requestKey  = "request:"
	decisionKey = "decision:"
)

const journalVersion = 1

// An origin is all that is needed to begin a run again.
type origin struct {
	Version int     `json:"journal_version"`
	Entry   air.Ref `json:"entry_ref"`
	// Inputs is nil if they hold a secret. Such a run has no origin in its journal, and cannot be resumed.
	Inputs jsontext.Value `json:"inputs"`
	// Salt goes into each digest of a value, so that a trace gives no way to test a guess.
	Salt      string        `json:"salt"`
	Initiator string        `json:"initiator"`
	Event     *triggerEvent `json:"event,omitzero"`

	// Files holds the AIR, the manifest, the lock and the secrets file.
	Files [4]string `json:"files"`
	// Contract is the digest of the manifest without the keys that may change during a pause.
	Contract string `json:"contract_digest"`
	Locked   bool   `json:"locked"`
	Trust    Trust  `json:"trust"`

	Limits         air.Limits `json:"limits"`
	LoopIterations int        `json:"max_loop_iterations"`
	CallDepth      int        `json:"max_call_depth"`
	AgentSteps     int        `json:"max_agent_steps"`
	CatalogueFirst bool       `json:"catalogue_first"`
	TimeoutMS      int64      `json:"timeout_ms"`
}

// A triggerEvent is what started a run that no person started.
type triggerEvent struct {
	Trigger air.Ref `json:"trigger_ref"`
	ID      string  `json:"event_id"`
}

func (s *session) newOrigin(args []air.Value) origin {
	o, l := s.options, s.layout
	start := origin{
		Version: journalVersion, Entry: s.entry.Ref, Salt: rand.Text(), Initiator: localAccount().String(),
		Files:    [4]string{l.Name(l.AIR), l.Name(l.Manifest), l.Name(l.Lock), l.Name(l.Secrets)},
		Contract: s.contractDigest(), Locked: s.lock != nil, Trust: o.Trust,
		Limits: o.Limits, LoopIterations: o.MaxLoopIterations, CallDepth: o.MaxCallDepth,
		AgentSteps: o.MaxAgentSteps, CatalogueFirst: o.CatalogueFirst, TimeoutMS: (o.Timeout + time.Millisecond - 1).Milliseconds(),
	}
	if o.service != nil {
		start.Event, start.Initiator = o.service.event, string(o.service.event.Trigger)
	}
	if inputs := namedArguments(s.entry, args); s.secrets.Find(inputs) == "" {
		start.Inputs = encode(inputs)
	}
	return start
}

func namedArguments(callee *air.Callable, args []air.Value) map[string]any {
	named := map[string]any{}
	for i, arg := range args {
		named[callee.Takes[i].Name] = air.Plain(arg)
	}
	return named
}

func (a *admission) contractDigest() string {
	var contract map[string]any
	if doc, err := strictjson.Parse("", a.manifestData, errcode.InternalError); err == nil {
		contract, _ = doc.Root.(map[string]any)
	}
	maps.DeleteFunc(contract, func(key string, _ any) bool { return key == "approvers" || key == "audiences" })
	return supplychain.Digest(encode(contract))
}

func encode(entry any) []byte {
	data, err := json.Marshal(entry, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // Only decoded JSON and the journal's own types get here.
	}
	return data
}

// digest stands in the trace for values that only the journal holds.
func (s *session) digest(parts ...any) string {
	return supplychain.Digest(encode(append([]any{s.origin.Salt}, parts...)))
}

func (s *session) Remember(key string, entry any) { s.recorder.Put(key, encode(entry)) }

// recall returns an entry of an earlier turn, or nil.
func recall[T any](journal trace.Journal, key string) (*T, error) {
	data, found := journal[key]
	if !found {
		return nil, nil
	}
	entry := new(T)
	if err := json.Unmarshal(data, entry, strictjson.KeepFractions); err != nil {
		return nil, journalEdited("its entry %.80q cannot be read", key)
	}
	return entry, nil
}

func journalEdited(format string, args ...any) error {
	return diag.Errorf(errcode.HumanApprovalCheckpointIntegrityMismatch, "the run's journal is not as touba left it: "+format, args...).
		Hintf("find out who changed the store; `touba cancel` ends the run")
}

// sealJournal returns the digest of the journal as a pause leaves it.
func (s *session) sealJournal() string {
	_ = s.Sync() // The closing Sync returns the same failure.
	journal, _ := s.store.Journal(s.result.RunID, "")
	return journal.Digest()
}

// keepClock writes the active time each second, so that a run that is killed is not given its time anew.
func (s *session) keepClock() (end func()) {
	ctx, cancel := context.WithCancel(context.Background())
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for sleep(ctx, time.Second) == nil {
			_ = s.Sync() // The closing Sync returns the same failure.
		}
	}()
	return func() {
		cancel()
		<-gone
		s.Remember(clockKey, s.ActiveTime().Milliseconds())
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// A replyEntry is an attempt at a provider in the journal. With no Reply, the request was sent and no more is known.
type replyEntry struct {
	Reply *provider.Reply `json:"reply,omitzero"`
}

func (s *session) Decide(ctx context.Context, c *gate.Consultation, wait time.Duration) (*provider.Reply, error) {
	switch earlier, err := recall[replyEntry](s.journal, replyKey+c.Path); {
	case err != nil:
		return nil, err
	case earlier != nil && earlier.Reply == nil:
		return nil, interp.ErrReplyLost
	case earlier != nil:
		return earlier.Reply, nil
	}
	if err := cmp.Or(s.alreadyRefused(), s.suspension(), sleep(ctx, wait)); err != nil {
		return nil, err
	}
	c.Dispatching = func() { s.Remember(replyKey+c.Path, replyEntry{}) }
	reply, err := s.gate.Decide(ctx, c)
	if err == nil {
		s.Remember(replyKey+c.Path, replyEntry{reply})
	}
	return reply, err
}

// Show passes on a message that no earlier turn has shown. The result holds them all.
func (s *session) Show(m interp.Message) {
	// A text that an earlier turn let pass may hold what has since become a secret.
	if s.journal != nil {
		m.Text = s.secrets.Mask(m.Text)
	}
	s.result.Messages = append(s.result.Messages, m.Text)
	key := shownKey + m.Path
	if s.journal[key] == nil {
		s.Remember(key, true)
		if s.options.Observer.Message != nil {
			s.options.Observer.Message(m.Text)
		}
	}
}

// An eventKey is the same for an event and for its replay.
type eventKey struct{ kind, path string }

func keyOf(e trace.Event) eventKey {
	path, _ := e.Payload["call_path"].(string)
	return eventKey{e.Kind, path}
}

// Record adds an event of the interpreter, unless an earlier turn has.
func (s *session) Record(e trace.Event) {
	key := keyOf(e)
	s.mu.Lock()
	replayed := s.replayed[key] > 0
	if replayed {
		s.replayed[key]--
	}
	s.mu.Unlock()
	if !replayed {
		s.record(e)
	}
}
