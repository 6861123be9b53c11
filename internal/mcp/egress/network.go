package egress

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
)

// Resolver is the part of net.Resolver that a Network uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Network is the way out of the process.
type Network struct {
	Resolver Resolver
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy returns the proxy for a request, or nil. It may be nil itself.
	Proxy func(*http.Request) (*url.URL, error)
	// Policy is nil only in the CLI, which dials what its user names.
	Policy *Policy

	// pod, if set, takes the place of one Service's address.
	pod *podRoute
}

// SystemNetwork uses the system's resolver, and the proxy in HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
func SystemNetwork() Network {
	return Network{Resolver: net.DefaultResolver, Dial: (&net.Dialer{}).DialContext, Proxy: http.ProxyFromEnvironment}
}

// resolve returns the addresses of host that the policy allows, and its objection to any other.
func (n Network) resolve(ctx context.Context, host string) (allowed []netip.Addr, objection error) {
	literal, err := netip.ParseAddr(host)
	addrs := []netip.Addr{literal}
	if err != nil {
		if addrs, err = n.Resolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	if len(addrs) == 0 {
		return nil, &net.DNSError{Name: host, Err: "no address", IsNotFound: true}
	}
	for _, addr := range addrs {
		if err := n.Policy.Judge(ctx, host, addr); err != nil {
			objection = err
		} else {
			allowed = append(allowed, addr.Unmap())
		}
	}
	return allowed, objection
}

const (
	connectTimeout = 30 * time.Second
	// attemptTimeout keeps one dead address from using up the time of the next.
	attemptTimeout = 3 * time.Second
)

// dialJudged dials the very addresses that it judged, so a name that changes its address gains nothing.
func (n Network) dialJudged(ctx context.Context, network, address string) (net.Conn, error) {
	if n.pod != nil && n.pod.service == address {
		return n.dialPod(ctx, network)
	}
	if n.Policy == nil {
		return n.Dial(ctx, network, address)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	allowed, err := n.resolve(ctx, host)
	for i, addr := range allowed {
		limit := connectTimeout
		if i < len(allowed)-1 {
			limit = attemptTimeout
		}
		attempt, cancel := context.WithTimeout(ctx, limit)
		var conn net.Conn
		conn, err = n.Dial(attempt, network, net.JoinHostPort(addr.String(), port))
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// dialProxyTLS keeps the backend's CA, server name and client certificate away from an https proxy.
func (n Network) dialProxyTLS(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := n.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address)
	return tls.Client(conn, &tls.Config{ServerName: host}), nil
}

// route is the RoundTripper under all traffic. It speaks HTTP/1.1, whose buffers are small and
// whose connections can be told apart, which probes of several replicas need.
type route struct {
	network         Network
	direct, proxied transports
}

// transports has one that keeps connections, and one that makes a new one for each request.
type transports struct{ pooled, fresh *http.Transport }

func (t transports) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Close {
		return t.fresh.RoundTrip(request)
	}
	return t.pooled.RoundTrip(request)
}

func newRoute(network Network, tlsConfig *tls.Config) *route {
	transport := func(reuse bool) *http.Transport {
		return &http.Transport{
			DialContext: network.dialJudged, TLSClientConfig: tlsConfig, DisableKeepAlives: !reuse,
			TLSHandshakeTimeout: connectTimeout, MaxResponseHeaderBytes: 64 << 10,
			// A fleet keeps thousands of idle streams open. Large reads go past the buffer.
			ReadBufferSize: 1 << 10, WriteBufferSize: 1 << 10,
		}
	}
	r := &route{
		network: network, direct: transports{transport(true), transport(false)},
		proxied: transports{transport(true), transport(false)},
	}
	for _, t := range []*http.Transport{r.proxied.pooled, r.proxied.fresh} {
		t.Proxy, t.DialContext, t.DialTLSContext = network.Proxy, network.Dial, network.dialProxyTLS
	}
	return r
}

func (r *route) closeIdleConnections() {
	r.direct.pooled.CloseIdleConnections()
	r.proxied.pooled.CloseIdleConnections()
}

func (r *route) RoundTrip(request *http.Request) (*http.Response, error) {
	proxy, err := r.network.proxyFor(request)
	switch {
	case err != nil:
		return nil, err
	case proxy != nil:
		return r.proxied.RoundTrip(request)
	}
	return r.direct.RoundTrip(request)
}

// proxyFor also judges the destination of a proxied request. The proxy picks among its addresses, so all must pass.
func (n Network) proxyFor(request *http.Request) (*url.URL, error) {
	if n.Proxy == nil {
		return nil, nil
	}
	proxy, err := n.Proxy(request)
	if proxy == nil || n.Policy == nil {
		return proxy, err
	}
	if _, _, isService := mcpservice.SplitHost(request.URL.Hostname(), n.Policy.ClusterDomain); isService {
		return nil, nil
	}
	return proxy, n.Objection(request.Context(), request.URL.Hostname())
}

// Objection returns nil if the policy allows every address of a host.
func (n Network) Objection(ctx context.Context, host string) error {
	_, objection := n.resolve(ctx, host)
	return objection
}

// Carry has a transport, all of whose requests go to one origin, reach it through the network.
func (n Network) Carry(transport *http.Transport, origin *url.URL) {
	var proxy *url.URL
	var err error
	if n.Proxy != nil {
		proxy, err = n.Proxy(&http.Request{URL: origin})
	}
	if proxy != nil || err != nil {
		transport.Proxy = n.proxyFor
	}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if proxy != nil && address == hostAndPort(proxy) {
			return n.Dial(ctx, network, address)
		}
		return n.dialJudged(ctx, network, address)
	}
}

func hostAndPort(target *url.URL) string { return net.JoinHostPort(target.Hostname(), Port(target)) }
