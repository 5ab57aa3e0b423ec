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
	// maxMessage bounds what a client sends. Arguments have a lower bound of their own.
	maxMessage = 1 << 20
	// drainTime is how long the calls under way get to be answered, once a client has stopped writing.
	drainTime = 30 * time.Second
	// idleTime is how long an HTTP session lasts with no request.
	idleTime = 24 * time.Hour
)

// ServeStream serves one session, a message a line, until its input or ctx ends.
func (g *Gateway) ServeStream(ctx context.Context, in io.Reader, out io.Writer) error {
	c := &client{Stream: mcpwire.NewStream(in, out, maxMessage, func() {}), open: map[jsonrpc.ID]bool{}}
	peer, err := g.server.Connect(ctx, mcpwire.Transport{Connection: c}, nil)
	if err != nil {
		return err
	}
	// Nothing can interrupt a read of standard input, so the end of ctx does not wait for the session's.
	ended := make(chan error, 1)
	go func() { ended <- peer.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}

// A client is a stream on which a bad line gets an error, and ends nothing.
type client struct {
	*mcpwire.Stream
	mu sync.Mutex
	// open holds the requests that have no answer yet, which unanswered counts.
	open       map[jsonrpc.ID]bool
	unanswered sync.WaitGroup
}

func (c *client) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := c.Stream.Read(ctx)
		refusal, bad := errors.AsType[*mcpwire.Refusal](err)
		if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && !c.admit(request.ID) {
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

func (c *client) admit(id jsonrpc.ID) bool {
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
	case <-time.After(drainTime):
	}
}

// Handler serves streamable HTTP. It checks neither who asks nor from where, so it goes behind [touba/internal/access.Protect].
func (g *Gateway) Handler() http.Handler {
	options := &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}
	// A session with a label of its own never times out, since its client would quietly start another, with a clean label.
	if g.Trajectory != "" {
		options.SessionTimeout = idleTime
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
