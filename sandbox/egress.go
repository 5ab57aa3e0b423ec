package sandbox

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
)

const (
	// leastPort is the first port at which a process without capabilities may listen.
	leastPort = 1024
	// firstProxyPort is where the proxy appears inside, unless a forward is there.
	firstProxyPort = 3128
	mostForwards   = 64
)

var (
	// publicIPv6 holds all the IPv6 addresses that are given out. The rest are loopback, link-local, private or unassigned.
	publicIPv6 = netip.MustParsePrefix("2000::/3")
	// nat64 holds addresses that a gateway turns into the IPv4 address of their last four bytes.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")

	notPublic = prefixes(
		"0.0.0.0/8",                                     // this machine
		"127.0.0.0/8",                                   // loopback
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", // private
		"100.64.0.0/10",                                // carriers' and overlay networks
		"169.254.0.0/16",                               // link-local, where most clouds serve credentials
		"168.63.129.16/32",                             // Azure's host
		"192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3", // protocols' own, benchmarks, multicast and reserved
		"2001::/23", "2002::/16", // protocols' own, and tunnels to IPv4
	)
)

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func inAny(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}

// interfaceAddresses returns the machine's own addresses. Tests replace it.
var interfaceAddresses = net.InterfaceAddrs

// isOwn reports whether an address is one of the machine's, at which its services
// answer even if the address is public. If that cannot be known, it says yes.
func isOwn(address netip.Addr) bool {
	own, err := interfaceAddresses()
	return err != nil || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(address.AsSlice())
	})
}

// reachable reports whether an address that is not itself listed may be dialled.
func (p Policy) reachable(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	public := (address.Is4() || publicIPv6.Contains(address)) && !inAny(notPublic, address) && !isOwn(address)
	return public || inAny(p.PrivateRanges, address)
}

// decide is the whole decision on a connection. A name that is not listed is
// never looked up, since the question alone would carry data out.
func (p Policy) decide(ctx context.Context, c Connection, resolve func(context.Context, string) ([]netip.Addr, error)) Connection {
	if c.Via != viaForward && !p.lists(c.To) {
		c.Refusal = HostNotListed
		return c
	}
	if address, isAddress := c.To.address(); isAddress {
		c.Addresses = []netip.Addr{address}
		listedAsSuch := c.Via == viaForward || slices.ContainsFunc(p.Hosts, func(listed Endpoint) bool { return !listed.AnyHost() && listed.covers(c.To) })
		if !listedAsSuch && !p.reachable(address) {
			c.Refusal = AddressNotPublic
		}
		return c
	}
	found, err := resolve(ctx, c.To.name())
	if err != nil || len(found) == 0 {
		c.Refusal = NameUnresolved
		return c
	}
	for i, address := range found {
		if found[i] = address.Unmap(); p.reachable(address) {
			c.Addresses = append(c.Addresses, found[i])
		}
	}
	if len(c.Addresses) == 0 {
		c.Addresses, c.Refusal = found, AddressNotPublic
	}
	return c
}

func (p Policy) lists(asked Endpoint) bool {
	return slices.ContainsFunc(p.Hosts, func(listed Endpoint) bool { return listed.covers(asked) })
}

func (p Policy) proxied() bool { return len(p.Hosts)+len(p.Forwards) > 0 }

// checkNetwork refuses hosts and forwards that cannot be enforced as they stand.
func (p Policy) checkNetwork() error {
	endpoints := slices.Clone(p.Hosts)
	for i, f := range p.Forwards {
		if f.Port < leastPort || f.To.wild() || i >= mostForwards || slices.Index(p.ports(), f.Port) != i {
			return diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "the forward %s cannot be set up", f).
				Hintf("give each of at most %d forwards one host, and a port of its own from %d up", mostForwards, leastPort)
		}
		endpoints = append(endpoints, f.To)
	}
	for _, e := range endpoints {
		if _, err := ParseEndpoint(e.String()); err != nil {
			return diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "the endpoint %q %v", e, err).Hintf(`write, for example, "api.example.com:443"`)
		}
	}
	return nil
}

// ports returns the loopback ports inside: each forward's and then, if there are hosts, the proxy's.
func (p Policy) ports() (ports []uint16) {
	for _, f := range p.Forwards {
		ports = append(ports, f.Port)
	}
	if len(p.Hosts) == 0 {
		return ports
	}
	port := uint16(firstProxyPort)
	for slices.Contains(ports, port) {
		port++
	}
	return append(ports, port)
}

// proxyEnv returns the variables that point clients at the proxy, and past it for their own loopback and the forwards.
func (p Policy) proxyEnv(authority string) []string {
	env := []string{"NODE_USE_ENV_PROXY=1"}
	set := func(name, value string) { env = append(env, name+"="+value, strings.ToLower(name)+"="+value) }
	set("HTTP_PROXY", "http://"+authority)
	set("HTTPS_PROXY", "http://"+authority)
	var direct []string
	if p.Loopback {
		direct = []string{"localhost", "127.0.0.1", "::1"}
	}
	for _, f := range p.Forwards {
		port := ":" + strconv.Itoa(int(f.Port))
		direct = append(direct, "127.0.0.1"+port, "localhost"+port)
		if name := f.serverName(); name != "" && !p.lists(Endpoint{name, f.Port}) {
			direct = append(direct, name+port)
		}
	}
	if len(direct) > 0 {
		set("NO_PROXY", strings.Join(direct, ","))
	}
	return env
}
