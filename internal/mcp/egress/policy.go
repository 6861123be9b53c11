package egress

import (
	"context"
	"net/netip"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
)

// Policy decides which addresses one backend may be reached at.
type Policy struct {
	// Namespace is the backend's.
	Namespace     string
	ClusterDomain string
	Grants        []Grant
	// SelectsPods reports whether the namespace has a Service of that name with a selector.
	// Any other Service can be pointed at any address. If it is nil, no Service is allowed for its name.
	SelectsPods func(ctx context.Context, service string) (bool, error)
}

// Judge returns nil if host may be dialled at addr.
func (p *Policy) Judge(ctx context.Context, host string, addr netip.Addr) error {
	addr = addr.WithZone("").Unmap()
	kind := classify(addr)
	if kind == forbidden {
		return failure.New(failure.AddressDenied,
			"%s is a link-local, metadata or non-unicast address (%s), and no setting can allow such an address. "+
				"Use the server's own address.", host, addr)
	}
	if kind == public || p.grants(addr) {
		return nil
	}
	if name, namespace, ok := mcpservice.SplitHost(host, p.ClusterDomain); ok && kind == private &&
		namespace == p.Namespace && p.SelectsPods != nil {
		selects, err := p.SelectsPods(ctx, name)
		if err != nil {
			return failure.New(failure.LookupFailed,
				"Could not read Service %s/%s: %v. Check the manager's RBAC and the API server.", namespace, name, err)
		}
		if selects {
			return nil
		}
	}
	return failure.New(failure.AddressDenied,
		"%s has the private address %s. Use a Service with a selector in this namespace, as NAME.%s.svc, "+
			"or ask the administrator for --allow-cidr %s=%s (chart value allowCIDRs).",
		host, addr, p.Namespace, p.Namespace, netip.PrefixFrom(addr, addr.BitLen()))
}

func (p *Policy) grants(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Grants, func(grant Grant) bool {
		return grant.isFor(p.Namespace) && grant.Prefix.Contains(addr)
	})
}

// judgePod returns nil if an address that a pod of the namespace has may be dialled.
func (p *Policy) judgePod(addr netip.Addr) error {
	addr = addr.WithZone("").Unmap()
	if kind := classify(addr); kind == forbidden || kind == loopback && !p.grants(addr) {
		return failure.New(failure.AddressDenied,
			"The pod has the address %s, which is a loopback, link-local or metadata address. "+
				"Give it an address of the pod network.", addr)
	}
	return nil
}
