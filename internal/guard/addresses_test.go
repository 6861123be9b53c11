package guard

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

type resolvingTo string

func (r resolvingTo) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(string(r))}, nil
}

func TestANameThatComesToLeadToARefusedAddressIsNotDialled(t *testing.T) {
	server := mcptest.Serve(careless)
	t.Cleanup(server.Stop)
	for address, want := range map[resolvingTo]bool{"93.184.216.34": true, "10.1.0.1": true, "10.2.0.1": false, "169.254.169.254": false} {
		var wasDialled atomic.Bool
		g := newGuarded(t, careless, func(o *Options) {
			o.Upstream = &url.URL{Scheme: "http", Host: "mcp.example"}
			o.Network = egress.Network{
				Resolver: address,
				Policy:   &egress.Policy{Grants: []egress.Grant{{Prefix: netip.MustParsePrefix("10.1.0.0/16")}}},
				Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
					wasDialled.Store(true)
					return new(net.Dialer).DialContext(ctx, network, server.Endpoint().Host)
				},
			}
		}, ping)
		if got := g.post(call("ping", "{}")); wasDialled.Load() != want || strings.HasPrefix(got, "200 ") != want {
			t.Errorf("%s gave %s", address, got)
		}
	}
}
