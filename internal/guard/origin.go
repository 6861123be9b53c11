package guard

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// checkOrigin takes over the check against DNS rebinding, which the server cannot do once Host is rewritten.
// A page that has pointed its own name at the guard sends that name as both Host and Origin.
func (g *Guard) checkOrigin(r *request) *refusal {
	if g.PreserveHost || r.Header["Origin"] == nil {
		return nil
	}
	host := hostnameOf(&url.URL{Host: r.Host})
	if isInternalName(host) || slices.Contains(g.AllowedHosts, host) {
		return nil
	}
	// A page can also hide its origin, as "null".
	r.hasForeignHost = slices.ContainsFunc(r.Header["Origin"], func(text string) bool {
		origin, err := url.Parse(text)
		return text == "null" || err == nil && hostnameOf(origin) == host
	})
	if !r.hasForeignHost {
		return nil
	}
	return &refusal{
		reason: foreignHost,
		message: "the page may come from the host " + logged(host) + " itself, as in DNS rebinding. " +
			"If that is a name of this guard, add it to --allowed-hosts",
	}
}

func hostnameOf(u *url.URL) string { return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".") }

// isInternalName reports whether nobody can have a name in the public DNS.
func isInternalName(host string) bool {
	_, err := netip.ParseAddr(host)
	isService := strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, ".svc.cluster.local")
	return err == nil || isService || !strings.Contains(host, ".")
}
