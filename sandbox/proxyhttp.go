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
	mostHeaderBytes = 64 << 10
	proxyUser       = "touba"
)

// serveRequest serves one request. The next needs a connection of its own, and so gets a decision of its own.
func (x *proxy) serveRequest(client *caller) {
	bounded := &io.LimitedReader{R: client, N: mostHeaderBytes}
	input := bufio.NewReader(bounded)
	if _, err := input.Peek(1); err != nil {
		return
	}
	request, err := http.ReadRequest(input)
	bounded.N = math.MaxInt64
	if x.password != "" && (err != nil || !x.knows(request)) {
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
		x.relay(client, server, func() { pass(server, input) })
	default:
		x.relay(client, server, func() { send(server, request) })
	}
}

func (x *proxy) knows(request *http.Request) bool {
	want := "Basic " + base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+x.password))
	return subtle.ConstantTimeCompare([]byte(request.Header.Get("Proxy-Authorization")), []byte(want)) == 1
}

// connectionOf goes by the request's target alone. A Host header that says otherwise is replaced.
func connectionOf(request *http.Request) Connection {
	c, target := Connection{Via: viaConnect}, request.RequestURI
	if request.Method != http.MethodConnect {
		c.Via, target = viaHTTP, ""
		if u := request.URL; u.Scheme == "http" {
			target = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
		}
	}
	var err error
	if c.To, err = ParseEndpoint(target); err != nil || c.To.wild() {
		return Connection{Via: c.Via, Refusal: RequestMalformed}
	}
	return c
}

// send passes on a request without the headers that were meant for the proxy.
func send(server net.Conn, request *http.Request) {
	for name := range request.Header {
		if strings.HasPrefix(name, "Proxy-") || name == "Connection" || name == "Keep-Alive" || name == "Upgrade" {
			delete(request.Header, name)
		}
	}
	// Go would add its own.
	if request.UserAgent() == "" {
		request.Header.Set("User-Agent", "")
	}
	// Go would spell anew a path that lacks an escape, and so turn its "%2F" into "/".
	if u := request.URL; u.RawPath != "" && u.RawPath != u.EscapedPath() {
		if u.Opaque = u.RawPath; strings.HasPrefix(u.Opaque, "//") {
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
	// Closing with a body unread would reset the connection before the client has the answer.
	closeWrite(client)
	_ = client.SetReadDeadline(time.Now().Add(pipeTime))
	_, _ = io.Copy(io.Discard, client)
}
