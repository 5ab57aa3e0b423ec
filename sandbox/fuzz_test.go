package sandbox

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
)

// FuzzProxyTarget reads a request's target as the proxy does, and connects to nothing.
func FuzzProxyTarget(f *testing.F) {
	for _, seed := range []string{"CONNECT example.com:443", "GET http://user@Example.com./a", "GET http://[::1]:81/", "CONNECT *.example.com:443", "GET /"} {
		f.Add(seed + " HTTP/1.1\r\nHost: other.example\r\n\r\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err != nil {
			return
		}
		c := connectionOf(request)
		if again, err := ParseEndpoint(c.To.String()); c.Refusal == "" && (err != nil || again != c.To || c.To.isWildcard()) {
			t.Errorf("it would go to %#v: %v", c.To, err)
		}
		request.Host = "changed.example"
		if other := connectionOf(request); other.To != c.To {
			t.Errorf("the Host header moves it from %v to %v", c.To, other.To)
		}
	})
}
