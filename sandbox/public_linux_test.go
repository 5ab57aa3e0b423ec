package sandbox_test

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"testing"

	"touba/internal/testbin"
	"touba/sandbox"
)

func TestTheNetworkWithNoListLeavesThisMachineOut(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	port := serve(p, false)
	p.fails(fetching(p, "http://127.0.0.1:"+port, nil), "ToolHandlerSandboxAccessDenied", `add "127.0.0.1:`+port+`"`)
	p.connected("refused http 127.0.0.1:" + port + " host_not_listed")
	for _, host := range []string{"127.0.0.1:" + port, "localhost:" + port} {
		p.fails(fetching(p, "http://"+host, object{"hosts": []string{"*:" + port}}), "ToolHandlerSandboxAccessDenied", "not a public address")
		p.connected("refused http " + host + " address_not_public")
	}
	p.gives(fetching(p, "http://127.0.0.1:"+port, object{"hosts": []string{"*:" + port, "127.0.0.1:" + port}}))
}

// The dialer reaches only the test's own servers, whatever address it is given.
func TestOrdinaryClientsReachAPublicAddress(t *testing.T) {
	testbin.NeedProgram(t, "curl")
	testbin.NeedProgram(t, "git")
	p, policy := direct(t, `
import http.server, ssl, subprocess, threading, urllib.request
print(urllib.request.urlopen('http://example.com').read().decode())
print(urllib.request.urlopen('https://example.com', context=ssl.create_default_context(cafile='handlers/ca.pem')).read().decode(), flush=True)
subprocess.run(['/usr/bin/curl', '-sS', '--cacert', 'handlers/ca.pem', 'https://example.com'], check=True)
subprocess.run(['/usr/bin/git', 'ls-remote', 'http://example.com/r.git'], capture_output=True)
own = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
print('', urllib.request.urlopen(f'http://localhost:{own.server_port}/handlers/try.py').status)`)
	ports := map[uint16]string{80: serve(p, false), 443: serve(p, true)}
	policy.Hosts, policy.Process, policy.Loopback = sandbox.PublicWeb(), true, true
	var seen []string
	call := sandbox.WithNetwork(sandbox.Call{Connecting: func(c sandbox.Connection) error {
		seen = append(seen, c.To.String()+string(c.Refusal))
		return nil
	}}, func(context.Context, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("203.0.113.7")}, nil
	}, func(_ context.Context, address netip.AddrPort) (net.Conn, error) {
		return net.Dial("tcp", "127.0.0.1:"+ports[address.Port()])
	})
	if got := output(t, policy, call); got != "served\nserved\nserved 200" {
		t.Errorf("the clients print %q", got)
	}
	if want := []string{"example.com:80", "example.com:443", "example.com:80"}; !slices.Equal(slices.Compact(seen), want) {
		t.Errorf("the connections are %q, want %q", seen, want)
	}
}
