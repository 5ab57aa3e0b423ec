package sandbox

import (
	"bufio"
	"cmp"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	proxyUser      = "touba"
)

// serveRequest serves one HTTP request or one CONNECT tunnel. Connections are never reused, because a
// second request could name another host and needs its own decision.
func (x *proxy) serveRequest(client *clientConn) {
	bounded := &io.LimitedReader{R: client, N: maxHeaderBytes}
	input := bufio.NewReader(bounded)
	if _, err := input.Peek(1); err != nil {
		return
	}
	request, err := http.ReadRequest(input)
	bounded.N = math.MaxInt64
	if x.password != "" && (err != nil || !x.authenticated(request)) {
		reject(client.Conn, http.StatusProxyAuthRequired, "this proxy serves one sandbox")
		return
	}
	c := Connection{Via: viaHTTP, Refusal: RequestMalformed}
	if err == nil {
		c = connectionOf(request)
	}

	server, err := x.open(c)
	_, refused := errors.AsType[refusalError](err)
	switch {
	case refused:
		reject(client.Conn, http.StatusForbidden, err.Error())
	case err != nil:
		reject(client.Conn, http.StatusBadGateway, err.Error())
	case c.Via == viaConnect:
		_, _ = io.WriteString(client, "HTTP/1.1 200 Connected\r\n\r\n") // The relay notices a client that has left.
		x.relay(client, server, func() { copyAndClose(server, input) })
	default:
		x.relay(client, server, func() { forwardRequest(server, request) })
	}
}

func (x *proxy) authenticated(request *http.Request) bool {
	want := "Basic " + base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+x.password))
	return subtle.ConstantTimeCompare([]byte(request.Header.Get("Proxy-Authorization")), []byte(want)) == 1
}

// connectionOf takes the destination from the request's target alone. A different Host header is replaced,
// so it cannot select another site on the same server.
func connectionOf(request *http.Request) Connection {
	c, target := Connection{Via: viaConnect}, request.RequestURI
	if request.Method != http.MethodConnect {
		c.Via, target = viaHTTP, ""
		if u := request.URL; u.Scheme == "http" {
			target = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
		}
	}
	var err error
	if c.To, err = ParseEndpoint(target); err != nil || c.To.isWildcard() {
		return Connection{Via: c.Via, Refusal: RequestMalformed}
	}
	return c
}

// forwardRequest sends a request on, without the headers that were meant for the proxy.
func forwardRequest(server net.Conn, request *http.Request) {
	for name := range request.Header {
		if strings.HasPrefix(name, "Proxy-") || name == "Connection" || name == "Keep-Alive" || name == "Upgrade" {
			delete(request.Header, name)
		}
	}
	// An empty value keeps Go from adding its own User-Agent.
	if request.UserAgent() == "" {
		request.Header.Set("User-Agent", "")
	}
	// Go would re-encode a path that is not fully escaped, and so turn its "%2F" into "/".
	if u := request.URL; u.RawPath != "" && u.RawPath != u.EscapedPath() {
		u.Opaque = u.RawPath
		if strings.HasPrefix(u.Opaque, "//") {
			u.Opaque = "//" + u.Host + u.RawPath
		}
	}
	request.Close = true
	if request.Write(server) != nil {
		closeWrite(server)
	}
}

func reject(client net.Conn, status int, cause string) {
	fmt.Fprintf(client, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
		status, http.StatusText(status), len(cause)+1, cause)
	// Closing with an unread body would reset the connection before the client has read the answer.
	closeWrite(client)
	_ = client.SetReadDeadline(time.Now().Add(drainTimeout))
	_, _ = io.Copy(io.Discard, client)
}
