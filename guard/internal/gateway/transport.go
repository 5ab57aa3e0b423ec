package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/internal/mcpwire"
)

const (
	// maxMessage bounds a client's message. Arguments have a smaller limit of their own.
	maxMessage = 1 << 20
	// drainTimeout is how long running calls may take to finish after a client has closed its input.
	drainTimeout = 30 * time.Second
	// idleTimeout is how long an HTTP session lasts without a request.
	idleTimeout = 24 * time.Hour
)

// serveStream serves one session with one message per line, until its input or ctx ends.
func (g *Gateway) serveStream(ctx context.Context, in io.Reader, out io.Writer) error {
	c := &client{Stream: mcpwire.NewStream(in, out, maxMessage, func() {}), open: map[jsonrpc.ID]bool{}}
	peer, err := g.server.Connect(ctx, mcpwire.Transport{Connection: c}, nil)
	if err != nil {
		return err
	}
	// A read of standard input cannot be interrupted, so this returns when ctx ends without waiting for the session.
	ended := make(chan error, 1)
	go func() { ended <- peer.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}

// A client is a stream that answers a bad line with an error, and keeps the session open.
type client struct {
	*mcpwire.Stream
	mu sync.Mutex
	// open holds the ids of the unanswered requests. A repeated id is refused, since its answer could be taken for the other's.
	open       map[jsonrpc.ID]bool
	unanswered sync.WaitGroup
}

func (c *client) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := c.Stream.Read(ctx)
		refusal, bad := errors.AsType[*mcpwire.Refusal](err)
		if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && !c.register(request.ID) {
			refusal, bad = &mcpwire.Refusal{Code: jsonrpc.CodeInvalidRequest, Reason: "a request with this id has no answer yet"}, true
		}
		switch {
		case bad:
			if err := c.WriteLine(refusal.Response()); err != nil {
				return nil, err
			}
		case err != nil:
			c.drain()
			return nil, err
		default:
			return message, nil
		}
	}
}

func (c *client) register(id jsonrpc.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[id] {
		return false
	}
	c.open[id] = true
	c.unanswered.Add(1)
	return true
}

func (c *client) Write(ctx context.Context, message jsonrpc.Message) error {
	if response, ok := message.(*jsonrpc.Response); ok {
		c.mu.Lock()
		if c.open[response.ID] {
			defer c.unanswered.Done()
		}
		delete(c.open, response.ID)
		c.mu.Unlock()
	}
	return c.Stream.Write(ctx, message)
}

func (c *client) drain() {
	drained := make(chan struct{})
	go func() {
		c.unanswered.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
}

// handler serves streamable HTTP. It does not check who connects, so it must run behind [touba/internal/access.Protect].
func (g *Gateway) handler() http.Handler {
	options := &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}
	// A session with its own label never times out, because its client would silently reconnect and get a clean label.
	if g.Trajectory != "" {
		options.SessionTimeout = idleTimeout
	}
	sdk := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return g.server }, options)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body, err := io.ReadAll(io.LimitReader(r.Body, maxMessage+1))
			if err != nil {
				return
			}
			status, refusal := http.StatusRequestEntityTooLarge, mcpwire.TooLarge(maxMessage)
			if len(body) <= maxMessage {
				status = http.StatusBadRequest
				_, refusal = mcpwire.Parse(body)
			}
			if refusal != nil {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(status)
				_, _ = w.Write(refusal.Response())
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		sdk.ServeHTTP(w, r)
	})
}
