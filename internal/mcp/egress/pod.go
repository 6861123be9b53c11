package egress

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
)

type podRoute struct {
	// service is the host and port that net/http asks for.
	service   string
	addresses []netip.AddrPort
}

// ToPod returns a network that reaches target's host at a pod's own addresses. Requests keep their Host header
// and their TLS name. The network must have a policy, and the caller must know that a pod of its
// namespace has the addresses.
func (n Network) ToPod(target *url.URL, addresses []netip.AddrPort) Network {
	n.pod = &podRoute{service: hostAndPort(target), addresses: addresses}
	return n
}

// Port returns a URL's port, or else that of its scheme.
func Port(target *url.URL) string {
	return cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme])
}

// dialPod gives each address little time: a pod is near, and the address of one that is gone drops packets.
func (n Network) dialPod(ctx context.Context, network string) (conn net.Conn, err error) {
	for _, address := range n.pod.addresses {
		if err = n.Policy.judgePod(address.Addr()); err != nil {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		conn, err = n.Dial(attempt, network, address.String())
		cancel()
		if err == nil {
			break
		}
	}
	return conn, err
}
