package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

func shopPolicy(t *testing.T, grants ...string) *Policy {
	policy := &Policy{Namespace: "shop", ClusterDomain: "cluster.local",
		SelectsPods: func(_ context.Context, service string) (bool, error) {
			return service == "orders", nil
		}}
	for _, text := range grants {
		grant, err := ParseGrant(text)
		if err != nil {
			t.Fatal(err)
		}
		policy.Grants = append(policy.Grants, grant)
	}
	return policy
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		host, addr string
		grants     []string
		allowed    bool
	}{
		{"example.com", "93.184.216.34", nil, true},
		{"example.com", "2606:4700::1111", nil, true},
		{"example.com", "64:ff9b::93.184.216.34", nil, true},
		{"example.com", "10.0.0.1", nil, false},
		{"example.com", "100.64.0.1", nil, false},
		{"example.com", "fd00::1", nil, false},
		{"example.com", "::ffff:10.0.0.1", nil, false},
		{"example.com", "64:ff9b::10.0.0.1", nil, false},
		{"example.com", "2002:a00:1::", nil, false},
		{"localhost", "127.0.0.1", nil, false},
		{"localhost", "::1", nil, false},
		{"localhost", "127.0.0.1", []string{"127.0.0.0/8"}, true},
		{"db", "::ffff:10.0.0.1", []string{"shop=10.0.0.0/24"}, true},
		{"db", "10.0.0.1", []string{"other=10.0.0.0/24"}, false},
		{"db", "10.0.1.1", []string{"10.0.0.0/24"}, false},
		{"orders.shop.svc", "10.96.0.7", nil, true},
		{"Orders.Shop.svc.cluster.local.", "fd00::7", nil, true},
		{"orders.shop.svc", "127.0.0.1", nil, false},
		{"orders.shop", "10.96.0.7", nil, false},
		{"orders.other.svc", "10.96.0.7", nil, false},
		{"selectorless.shop.svc", "10.96.0.7", nil, false},
		{"orders.shop.svc.example.com", "10.96.0.7", nil, false},
		{"pod.orders.shop.svc", "10.96.0.7", nil, false},
	} {
		err := shopPolicy(t, c.grants...).Judge(t.Context(), c.host, netip.MustParseAddr(c.addr))
		if c.allowed && err != nil || !c.allowed && !failure.Is(err, failure.AddressDenied) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestNothingAllowsMetadata(t *testing.T) {
	policy := shopPolicy(t, "0.0.0.0/0", "::/0")
	for _, addr := range []string{
		"169.254.169.254", "100.100.100.200", "168.63.129.16", "fd00:ec2::254", "fe80::1%eth0", "0.0.0.0",
		"::", "224.0.0.1",
		"::ffff:169.254.169.254", "::169.254.169.254", "::ffff:0:169.254.169.254", "64:ff9b::169.254.169.254",
		"64:ff9b:1::169.254.169.254",
		"64:ff9b:1:a9fe:a9:fe00::", "2002:a9fe:a9fe::", "2001:0:4136:e378::5601:5601",
		"2606:4700::5efe:169.254.169.254",
	} {
		if err := policy.Judge(t.Context(), "orders.shop.svc", netip.MustParseAddr(addr)); !failure.Is(err,
			failure.AddressDenied) {
			t.Errorf("%s: got %v", addr, err)
		}
	}
}

func TestBadGrants(t *testing.T) {
	for _, text := range []string{"", "10.0.0.1", "=10.0.0.0/8", "shop=", "10.0.0.0/33"} {
		if grant, err := ParseGrant(text); err == nil {
			t.Errorf("%q: got %v", text, grant)
		}
	}
}

// fakeNetwork resolves as it is told, and sends every dial to one loopback server.
type fakeNetwork struct {
	server *httptest.Server

	mutex   sync.Mutex
	answers [][]string // one for each lookup; the last repeats
	dialled []string
}

func newFakeNetwork(t *testing.T, handler http.Handler, answers ...[]string) *fakeNetwork {
	n := &fakeNetwork{server: httptest.NewServer(handler), answers: answers}
	t.Cleanup(n.server.Close)
	return n
}

func (n *fakeNetwork) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if len(n.answers) == 0 {
		return nil, &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}
	}
	for _, addr := range n.answers[0] {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	n.answers = n.answers[min(1, len(n.answers)-1):]
	return addrs, nil
}

func (n *fakeNetwork) network(policy *Policy) Network {
	return Network{Resolver: n, Policy: policy, Dial: func(_ context.Context, _, address string) (net.Conn, error) {
		n.mutex.Lock()
		defer n.mutex.Unlock()
		n.dialled = append(n.dialled, address)
		return net.Dial("tcp", n.server.Listener.Addr().String())
	}}
}

func (n *fakeNetwork) expectDials(t *testing.T, want ...string) {
	t.Helper()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if !slices.Equal(n.dialled, want) {
		t.Errorf("dialled %v, want %v", n.dialled, want)
	}
}

func mustURL(text string) *url.URL {
	target, err := ParseURL(text)
	if err != nil {
		panic(err)
	}
	return target
}

// post returns the body of the response.
func post(t *testing.T, c *Client) (string, error) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, c.URL.String(), strings.NewReader("{}"))
	request.Close = true
	response, err := c.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestNameThatChangesItsAddress(t *testing.T) {
	n := newFakeNetwork(t, http.NotFoundHandler(), []string{"10.0.0.1", "93.184.216.34"}, []string{"169.254.169.254"})
	c := New(n.network(shopPolicy(t)), mustURL("http://rebind.example/mcp"), nil, Identity{})
	if _, err := post(t, c); err != nil {
		t.Fatal(err)
	}
	if _, err := post(t, c); !failure.Is(err, failure.AddressDenied) {
		t.Errorf("got %v", err)
	}
	n.expectDials(t, "93.184.216.34:80")
}

func TestFailedServiceLookupDenies(t *testing.T) {
	n, policy := newFakeNetwork(t, http.NotFoundHandler(), []string{"10.96.0.7"}), shopPolicy(t)
	policy.SelectsPods = func(context.Context, string) (bool, error) { return true, errors.New("down") }
	if _, err := post(t, New(n.network(policy), mustURL("http://orders.shop.svc"), nil, Identity{})); !failure.Is(err,
		failure.LookupFailed) {
		t.Errorf("got %v", err)
	}
	n.expectDials(t)
}

func TestProxy(t *testing.T) {
	for _, c := range []struct {
		url     string
		answers [][]string
		reason  failure.Reason
		dials   []string
		saw     string
	}{
		{"http://mcp.example/x", [][]string{{"93.184.216.34"}}, "", []string{"10.9.9.9:3128"}, "http://mcp.example/x"},
		{"http://orders.shop.svc/x", [][]string{{"10.96.0.7"}}, "", []string{"10.96.0.7:80"}, "/x"},
		{"http://orders.other.svc/x", [][]string{{"10.96.0.8"}}, failure.AddressDenied, nil, ""},
		{"http://mixed.example/x", [][]string{{"93.184.216.34", "10.0.0.1"}}, failure.AddressDenied, nil, ""},
		{"http://169.254.169.254/x", nil, failure.AddressDenied, nil, ""},
		{"http://unknown.example/x", nil, failure.DNSFailed, nil, ""},
	} {
		n := newFakeNetwork(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.RequestURI)
		}), c.answers...)
		network := n.network(shopPolicy(t))
		network.Proxy = http.ProxyURL(mustURL("http://10.9.9.9:3128"))
		if saw, err := post(t, New(network, mustURL(c.url), nil, Identity{})); saw != c.saw ||
			c.reason != "" && !failure.Is(err, c.reason) {
			t.Errorf("%s: the peer saw %q, and the error is %v", c.url, saw, err)
		}
		n.expectDials(t, c.dials...)
	}
}

func TestTokenRequestsAreJudged(t *testing.T) {
	n := newFakeNetwork(t, http.NotFoundHandler())
	oauth := &OAuth{TokenURL: mustURL("http://169.254.169.254/token"), Tokens: &TokenCache{}}
	if _, err := post(t, New(n.network(shopPolicy(t)), mustURL("http://93.184.216.34"), nil,
		Identity{OAuth: oauth})); !failure.Is(err, failure.AddressDenied) {
		t.Errorf("got %v", err)
	}
	n.expectDials(t)
}

func TestPodTakesThePlaceOfItsServiceAlone(t *testing.T) {
	target, _ := url.Parse("http://orders.shop.svc/mcp")
	for pod, want := range map[string]string{
		"10.244.0.5:8080": "10.244.0.5:8080", "[fd00::5]:8080": "[fd00::5]:8080",
		"127.0.0.1:8080": "", "169.254.169.254:80": "", "[fd00:ec2::254]:80": "", "100.100.100.200:80": "",
	} {
		var dialled string
		network := Network{Policy: shopPolicy(t), Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			dialled = address
			return nil, io.EOF
		}}.ToPod(target, []netip.AddrPort{netip.MustParseAddrPort(pod)})

		_, err := network.dialJudged(t.Context(), "tcp", "orders.shop.svc:80")
		if dialled != want || failure.Is(err, failure.AddressDenied) != (want == "") {
			t.Errorf("%s: dialled %q: %v", pod, dialled, err)
		}
		if _, err := network.dialJudged(t.Context(), "tcp", "10.244.0.5:8080"); !failure.Is(err,
			failure.AddressDenied) {
			t.Errorf("a token URL with the pod's address: got %v", err)
		}
	}
}
