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
	namesHost := slices.ContainsFunc(r.Header["Origin"], func(text string) bool {
		origin, err := url.Parse(text)
		return err == nil && hostnameOf(origin) == host
	})
	// A page can hide its origin as "null". But a sandboxed frame sends that too, so the server must decide.
	r.hasForeignHost = namesHost || slices.Contains(r.Header["Origin"], "null")
	if !namesHost {
		return nil
	}
	return &refusal{
		reason: foreignHost,
		message: "the page's origin is the host " + logged(host) + ", as in an attack by DNS rebinding. " +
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
