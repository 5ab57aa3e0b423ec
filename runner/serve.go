package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"touba/gate/admit"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/manifest"
	"touba/runner/internal/inbox"
	"touba/trace"
)

const (
	defaultConcurrency = 4
	mostConnections    = 512
)

// ServeOptions says which project to serve, and within which limits.
type ServeOptions struct {
	Layout manifest.Layout
	Trust  Trust
	// Listener takes webhooks, decisions and health checks. [Serve] closes it.
	Listener net.Listener
	// Concurrency bounds the runs that go at once. Zero means 4.
	Concurrency int
	// Grace is how long calls under way may take to finish once ctx has ended.
	Grace time.Duration
	// Log takes a line for each thing that happens, and Problem each error and warning. Either may be nil.
	Log     func(string)
	Problem func(*Diagnostic)
}

type server struct {
	ServeOptions
	layout *manifest.Layout
	inbox  *inbox.Inbox
	store  *trace.Store

	// closing is closed when shutdown begins, and runs ends when its grace is over.
	closing <-chan struct{}
	runs    context.Context
	work    sync.WaitGroup
	slots   chan struct{}
	wake    chan struct{}

	loading sync.Mutex
	setup   *setup

	mu sync.Mutex
	// busy holds the runs that this server has, or must leave alone for a while.
	busy map[string]bool
	// overQuota holds, for each trigger, the day on which its quota was last reported.
	overQuota map[*trigger]string
}

// A setup is the project as it was last admitted, or the reason that it was not.
type setup struct {
	*admission
	triggers []*trigger
	refusal  error
	// stamp changes with the project's files.
	stamp string
	at    time.Time
}

// Serve starts runs from the project's schedules and webhooks, and takes
// approvers' decisions, until ctx ends. Each run is admitted anew. A run that is
// under way at the end is suspended, and the next server resumes it.
func Serve(ctx context.Context, o ServeOptions) error {
	defer o.Listener.Close()
	if o.Concurrency < 0 || o.Grace < 0 {
		return diag.Errorf(errcode.ArgumentsInvalid, "a limit is negative").Hintf("give a positive one, or none")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &server{
		ServeOptions: o, closing: ctx.Done(), busy: map[string]bool{}, overQuota: map[*trigger]string{},
		slots: make(chan struct{}, cmp.Or(o.Concurrency, defaultConcurrency)), wake: make(chan struct{}, 1),
	}
	release, err := s.open()
	if err != nil {
		return err
	}
	defer release()

	var endRuns context.CancelFunc
	s.runs, endRuns = context.WithCancel(context.Background())
	defer endRuns()
	web := &http.Server{
		Handler: s, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second,
		WriteTimeout: time.Minute, IdleTimeout: 30 * time.Second, MaxHeaderBytes: 32 << 10,
	}
	served := make(chan error, 1)
	go func() {
		served <- web.Serve(netutil.LimitListener(o.Listener, mostConnections))
		stop()
	}()
	s.announce()
	s.work.Go(func() { s.dispatch(ctx) })
	s.work.Go(func() { s.keepSchedules(ctx) })

	<-ctx.Done()
	s.logf("shutting down")
	defer time.AfterFunc(o.Grace, endRuns).Stop()
	if web.Shutdown(s.runs) != nil {
		web.Close()
	}
	s.work.Wait()
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return diag.Errorf(errcode.ServeFailed, "cannot take connections: %v", err).Hintf("start the server again; no accepted event is lost")
	}
	return nil
}

// open admits the project, and makes this its only server.
func (s *server) open() (release func(), err error) {
	if s.layout, err = s.Layout.Resolve(); err != nil {
		return nil, err
	}
	s.setup = s.load()
	if err := s.setup.refusal; err != nil {
		return nil, diag.List(refuse(s.layout, s.setup.admission, err).Problems)
	}
	turn, err := files.Lock(filepath.Join(s.layout.State(), "serve.lock"), os.O_RDWR|os.O_CREATE, files.Exclusive|files.NoWait)
	if errors.Is(err, files.ErrLocked) {
		return nil, diag.Errorf(errcode.ServeFailed, "another `touba serve` has this project").Hintf("stop that one first")
	}
	if err != nil {
		return nil, admit.StateUnavailable(err)
	}
	if s.inbox, err = inbox.Open(s.layout.State()); err != nil {
		turn.Close()
		return nil, inboxUnavailable(err)
	}
	if s.store, err = trace.Open(s.layout.State()); err != nil {
		s.inbox.Close()
		turn.Close()
		return nil, err
	}
	return func() {
		s.store.Close()
		s.inbox.Close()
		turn.Close()
	}, nil
}

func (s *server) stamp() (stamp string) {
	for _, path := range []string{s.layout.AIR, s.layout.Manifest, s.layout.Lock} {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprint(info.ModTime().UnixNano(), info.Size(), info.Sys().(*syscall.Stat_t).Ino)
		}
		stamp += ";"
	}
	return stamp
}

func (s *server) load() *setup {
	loaded := &setup{stamp: s.stamp(), at: time.Now()}
	loaded.admission, loaded.refusal = admitRun(s.layout, &Options{Trust: s.Trust, service: new(service)})
	if loaded.refusal == nil {
		loaded.Close()
		loaded.Stage = "triggers"
		loaded.triggers, loaded.refusal = loaded.admission.triggers()
	}
	return loaded
}

// current follows the project's files, so that disabling a trigger or removing
// an approver needs no restart. While they are not admitted, nothing is accepted.
func (s *server) current() *setup {
	s.loading.Lock()
	defer s.loading.Unlock()
	old := s.setup
	if old.stamp == s.stamp() && (old.refusal == nil || time.Since(old.at) < retryInterval) {
		return old
	}
	s.setup = s.load()
	if s.setup.refusal == nil {
		s.logf("loaded the project again")
	} else if old.stamp != s.setup.stamp {
		s.report(s.setup.admission, s.setup.refusal)
	}
	return s.setup
}

func (s *server) announce() {
	setup := s.current()
	for _, t := range setup.triggers {
		s.logf("%s: %s runs %s, at most %d times a day", t.Ref.Name(), cmp.Or(t.Schedule, t.Method+" "+t.Path), t.Runs.Name(), t.perDay)
		if handle := t.settings.Source.Secret; handle != "" {
			if _, err := setup.Secrets.Resolve(handle); err != nil {
				s.report(setup.admission, err)
			}
		}
	}
	if off := len(setup.Program.Triggers) - len(setup.triggers); off > 0 {
		s.logf(`%d of the program's triggers are off: the manifest's "triggers" enables each`, off)
	}
	s.logf("listening on http://%s", s.Listener.Addr())
}

func (s *server) logf(format string, args ...any) {
	if s.Log != nil {
		s.Log(fmt.Sprintf(format, args...))
	}
}

func (s *server) report(a *admission, err error) {
	r := new(Result).fail(err)
	a.mask(r)
	for _, problem := range r.Problems {
		if s.Problem != nil {
			s.Problem(problem)
		}
	}
}
