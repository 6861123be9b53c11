package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"code.dny.dev/ssrf"
)

// class says what it takes to dial an address.
type class int

const (
	public    class = iota
	private         // the backend's own Service, or a grant
	loopback        // a grant
	forbidden       // nothing will do
)

func prefixes(cidrs ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(cidrs))
	for i, cidr := range cidrs {
		parsed[i] = netip.MustParsePrefix(cidr)
	}
	return parsed
}

var (
	// Metadata services outside the link-local range: Alibaba, Azure, Oracle, AWS and Google.
	metadata = prefixes("100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::/112",
		"fd20:ce::254/128")
	// Dialling "this network" reaches the local host.
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")

	endsInIPv4 = prefixes("::/96", "::ffff:0:0:0/96", "64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	teredo     = netip.MustParsePrefix("2001::/32")
)

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// classify judges an address by the worst of what it may lead to.
func classify(addr netip.Addr) class {
	addr = addr.WithZone("").Unmap()
	worst := public
	switch {
	case addr.IsLoopback():
		return loopback
	case !addr.IsGlobalUnicast(), thisNetwork.Contains(addr), within(metadata, addr):
		return forbidden
	case within(ssrf.IPv4DeniedPrefixes, addr), within(ssrf.IPv6DeniedPrefixes, addr),
		addr.Is6() && !ssrf.IPv6GlobalUnicast.Contains(addr) && !ssrf.IPv6NAT64Prefix.Contains(addr):
		worst = private
	}
	for _, inner := range wrappedIPv4(addr) {
		worst = max(worst, classify(inner))
	}
	return worst
}

// wrappedIPv4 returns the IPv4 addresses to which a translator or tunnel may deliver an IPv6 address.
func wrappedIPv4(addr netip.Addr) []netip.Addr {
	b := addr.As16()
	at := func(i, j, k, l int) netip.Addr { return netip.AddrFrom4([4]byte{b[i], b[j], b[k], b[l]}) }
	var inner []netip.Addr
	switch {
	case addr.Is4():
		return nil
	case within(endsInIPv4, addr):
		inner = append(inner, at(12, 13, 14, 15))
	case localNAT64.Contains(addr):
		// The prefix length is the site's choice (RFC 6052), so try each, but only where it gives an address.
		inner = slices.DeleteFunc([]netip.Addr{
			at(6, 7, 9, 10), at(7, 9, 10, 11), at(9, 10, 11, 12), at(12, 13, 14, 15),
		}, thisNetwork.Contains)
	case sixToFour.Contains(addr):
		inner = append(inner, at(2, 3, 4, 5))
	case teredo.Contains(addr):
		inner = append(inner, at(4, 5, 6, 7), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}))
	}
	if isatap := b[8]&^0x02 == 0 && b[9] == 0 && b[10] == 0x5e && b[11] == 0xfe; isatap {
		inner = append(inner, at(12, 13, 14, 15))
	}
	return inner
}

// Grant lets the backends of one namespace, or of all, reach a range.
type Grant struct {
	Namespace string
	Prefix    netip.Prefix
}

// ParseGrant reads "[NAMESPACE=]CIDR".
func ParseGrant(text string) (Grant, error) {
	namespace, cidr, scoped := strings.Cut(text, "=")
	if !scoped {
		namespace, cidr = "", text
	}
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil || scoped && namespace == "" {
		return Grant{}, fmt.Errorf("%q is not [NAMESPACE=]CIDR, such as 10.20.0.0/16 or shop=10.20.1.5/32", text)
	}
	return Grant{Namespace: namespace, Prefix: prefix.Masked()}, nil
}

func (g Grant) isFor(namespace string) bool { return g.Namespace == "" || g.Namespace == namespace }

// RangesOf returns the ranges that are granted to a namespace.
func RangesOf(grants []Grant, namespace string) (ranges []string) {
	for _, grant := range grants {
		if grant.isFor(namespace) {
			ranges = append(ranges, grant.Prefix.String())
		}
	}
	return ranges
}
