package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	viaHTTP    = "http"
	viaConnect = "connect"
	viaForward = "forward"

	// maxConnections limits the open connections of one sandbox. Further ones wait.
	maxConnections = 256
	dialTimeout    = 10 * time.Second
	// After this many refusals each further one is delayed, so that a loop cannot flood the trace.
	refusalsBeforeDelay = 100
	refusalDelay        = 50 * time.Millisecond
)

// A proxy is a sandbox's only way to the network. It runs on the host, but its listeners were opened by
// the launcher in the sandbox's network namespace, which has no route to anywhere else. A sandbox with
// neither Hosts nor Forwards has a nil proxy.
type proxy struct {
	policy   Policy
	call     Call
	password string

	ctx    context.Context
	cancel context.CancelFunc
	slots  chan struct{}
	tasks  sync.WaitGroup
	// uploads counts the connections that may still have bytes to send out.
	uploads atomic.Int64

	// mu also keeps the calls of Connecting from overlapping.
	mu       sync.Mutex
	refusals int
	refused  *Connection
}

// serveProxy starts serving. The listeners are in the order of [Policy.ports].
func serveProxy(p Policy, call Call, listeners []net.Listener, password string) *proxy {
	if len(listeners) == 0 {
		return nil
	}
	if call.resolve == nil {
		call.resolve = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		}
	}
	if call.dial == nil {
		call.dial = func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
			return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address.String())
		}
	}
	x := &proxy{policy: p, call: call, password: password, slots: make(chan struct{}, maxConnections)}
	x.ctx, x.cancel = context.WithCancel(context.Background())
	for i, l := range listeners {
		serve := x.serveRequest
		if i < len(p.Forwards) {
			serve = func(client *clientConn) { x.serveForward(client, p.Forwards[i].To) }
		}
		x.tasks.Go(func() { x.accept(l, serve) })
	}
	return x
}

// closeWithProxy closes c when the proxy closes or when the returned function is called, whichever is
// first.
func (x *proxy) closeWithProxy(c io.Closer) func() {
	stop := context.AfterFunc(x.ctx, func() { c.Close() })
	return func() {
		stop()
		c.Close()
	}
}

// A clientConn is a connection from the sandbox. uploadDone is called when it has nothing more to send.
type clientConn struct {
	net.Conn
	uploadDone func()
}

func (x *proxy) accept(l net.Listener, serve func(*clientConn)) {
	defer x.closeWithProxy(l)()
	for x.ctx.Err() == nil {
		conn, err := l.Accept()
		if err != nil {
			x.sleep(sampleInterval) // The host may be short of descriptors for a while.
			continue
		}
		x.uploads.Add(1)
		client := &clientConn{conn, sync.OnceFunc(func() { x.uploads.Add(-1) })}
		x.slots <- struct{}{}
		x.tasks.Go(func() {
			defer func() { <-x.slots }()
			defer client.uploadDone()
			defer x.closeWithProxy(client)()
			serve(client)
		})
	}
}

func (x *proxy) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-x.ctx.Done():
	}
}

// open decides on a connection, reports it, and dials it. It dials the addresses that were checked and not
// the name, because a second lookup could return different ones (DNS rebinding).
func (x *proxy) open(c Connection) (net.Conn, error) {
	if c.Refusal == "" {
		c = x.policy.decide(x.ctx, c, x.call.resolve)
	}
	err := x.report(c)
	if c.Refusal != "" {
		return nil, refusalError(c.Refusal)
	}
	if err != nil {
		return nil, errors.New("the connection could not be recorded")
	}
	for _, address := range c.Addresses {
		var server net.Conn
		if server, err = x.call.dial(x.ctx, netip.AddrPortFrom(address, c.To.Port)); err == nil {
			return server, nil
		}
	}
	return nil, err
}

type refusalError Refusal

func (r refusalError) Error() string { return "refused by the sandbox: " + string(r) }

func (x *proxy) report(c Connection) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if c.Refusal != "" {
		x.refused = &c
		x.refusals++
		if x.refusals > refusalsBeforeDelay {
			x.sleep(refusalDelay)
		}
	}
	if x.call.Connecting == nil {
		return nil
	}
	return x.call.Connecting(c)
}

func (x *proxy) serveForward(client *clientConn, to Endpoint) {
	if server, err := x.open(Connection{Via: viaForward, To: to}); err == nil {
		x.relay(client, server, func() { copyAndClose(server, client.Conn) })
	}
}

// relay copies the server's bytes to the client while upload copies the other way, and returns when both are done.
func (x *proxy) relay(client *clientConn, server net.Conn, upload func()) {
	defer x.closeWithProxy(server)()
	var other sync.WaitGroup
	other.Go(func() {
		defer client.uploadDone()
		upload()
	})
	copyAndClose(client.Conn, server)
	other.Wait()
}

func copyAndClose(to net.Conn, from io.Reader) {
	_, _ = io.Copy(to, from) // Either side may hang up.
	closeWrite(to)
}

func closeWrite(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
}

// drain waits briefly for data that the process sent just before it exited.
func (x *proxy) drain(ctx context.Context) {
	if x == nil {
		return
	}
	deadline := time.Now().Add(drainTimeout)
	for x.uploads.Load() > 0 && ctx.Err() == nil && time.Now().Before(deadline) {
		time.Sleep(100 * time.Microsecond)
	}
}

// close ends every connection, and returns the last that was refused.
func (x *proxy) close() *Connection {
	if x == nil {
		return nil
	}
	x.cancel()
	x.tasks.Wait()
	return x.refused
}
