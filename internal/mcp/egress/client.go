// Package egress is the one HTTP client: address policy, TLS and credentials.
package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/internal/version"
)

// Identity is what a backend is shown.
type Identity struct {
	// Header holds static credentials, a bearer token among them.
	Header http.Header
	OAuth  *OAuth
}

// Client talks to one origin as one identity.
type Client struct {
	URL      *url.URL
	identity Identity
	route    *route
	// transport is the route, unless the client was made by Over.
	transport http.RoundTripper
	secrets   safetext.Secrets
	// hasNewToken is true once this client has been issued one.
	hasNewToken atomic.Bool
}

// New returns a client for the origin of target. tlsConfig may be nil. Close it after use.
func New(network Network, target *url.URL, tlsConfig *tls.Config, identity Identity) *Client {
	c := &Client{URL: target, identity: identity, route: newRoute(network, tlsConfig)}
	c.transport = c.route
	for _, values := range identity.Header {
		c.secrets = c.secrets.With(values...)
	}
	if identity.OAuth != nil {
		c.secrets = c.secrets.With(identity.OAuth.ClientSecret)
	}
	return c
}

// Over returns a client whose address policy, TLS and credentials are all left to a transport.
func Over(transport http.RoundTripper, target *url.URL) *Client {
	c := New(Network{}, target, nil, Identity{})
	c.transport = transport
	return c
}

// Fork returns a client for probes, which shares no connection with this one. Close it after use.
func (c *Client) Fork() *Client {
	fork := &Client{URL: c.URL, identity: c.identity, secrets: c.secrets}
	fork.route = newRoute(c.route.network, c.route.direct.pooled.TLSClientConfig)
	fork.transport = fork.route
	fork.hasNewToken.Store(true) // so that a 403 sends no probe again
	return fork
}

// Close ends the connections that are not in use.
func (c *Client) Close() { c.route.closeIdleConnections() }

// Secrets returns the credentials that the backend may have seen.
func (c *Client) Secrets() safetext.Secrets {
	if c.identity.OAuth == nil {
		return c.secrets
	}
	return c.secrets.With(c.identity.OAuth.Tokens.recent()...)
}

// Quote makes text from the backend safe to put in a message.
func (c *Client) Quote(text string) string {
	return safetext.Quote(c.Secrets().Redact(text))
}

type jarKey struct{}

// WithCookies returns a context whose requests send back the cookies that they get, as a balancer's affinity needs.
func WithCookies(ctx context.Context) context.Context {
	jar, _ := cookiejar.New(nil) // it has no error without options
	return context.WithValue(ctx, jarKey{}, jar)
}

// Do sends a request with the identity's credentials; with Close set, on a connection of its own.
// Its errors are failures.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	if Origin(request.URL) != Origin(c.URL) {
		return nil, c.elsewhere(request.URL)
	}
	maps.Copy(request.Header, c.identity.Header)
	request.Header.Set("User-Agent", userAgent())
	if c.identity.OAuth == nil {
		return c.send(request)
	}

	response, token, err := c.sendWithToken(request)
	if err != nil {
		return nil, err
	}
	// An old token may lack a role that was granted since.
	// A probe is not sent again for that, since its handler may have sent the 403.
	mayLackRole := response.StatusCode == http.StatusForbidden && !c.hasNewToken.Load() && !request.Close
	if response.StatusCode != http.StatusUnauthorized && !mayLackRole {
		return response, nil
	}
	c.identity.OAuth.Tokens.discard(token)
	_ = response.Body.Close()
	request = request.Clone(request.Context())
	if request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	response, _, err = c.sendWithToken(request)
	return response, err
}

func (c *Client) sendWithToken(request *http.Request) (*http.Response, string, error) {
	token, err := c.accessToken(request.Context())
	if err != nil {
		return nil, "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := c.send(request)
	return response, token, err
}

func (c *Client) send(request *http.Request) (*http.Response, error) {
	jar, _ := request.Context().Value(jarKey{}).(http.CookieJar)
	response, err := (&http.Client{Transport: c.transport, CheckRedirect: c.checkRedirect, Jar: jar}).Do(request)
	if err != nil {
		return nil, c.Explain(request.Context(), err)
	}
	return response, nil
}

func userAgent() string { return "mcpadmit/" + version.String() }

const maxRedirects = 5

func (c *Client) checkRedirect(next *http.Request, via []*http.Request) error {
	status := next.Response.StatusCode
	switch {
	case Origin(next.URL) != Origin(via[0].URL) || next.URL.User != nil:
		return c.elsewhere(next.URL)
	case status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect:
		return failure.New(failure.Redirected,
			"The server answered %d, a redirect to %s that would drop the request's body. "+
				"If that is the MCP endpoint, use it as the URL; if it is a login page, add credentials.",
			status, c.Quote(next.URL.Path))
	case len(via) > maxRedirects:
		return failure.New(failure.Redirected,
			"The server redirected more than %d times. Fix the loop in it or its proxy.", maxRedirects)
	}
	next.Close = via[0].Close
	return nil
}

func (c *Client) elsewhere(target *url.URL) error {
	return failure.New(failure.Redirected,
		"The server pointed to another origin, %s, and nothing was sent there. "+
			"If that is the MCP endpoint, use it as the URL; if it is a login page, add credentials.",
		c.Quote(target.Scheme+"://"+target.Host+target.Path))
}

// ParseURL accepts the URLs that the API server accepts in an MCPBackend.
func ParseURL(text string) (*url.URL, error) {
	target, err := url.Parse(text)
	switch {
	case err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https":
		return nil, errors.New("the URL must be http:// or https:// with a host")
	case target.User != nil:
		return nil, errors.New("the URL must not hold a user or password")
	}
	return target, nil
}

// Origin returns scheme, host and any port but the default, in lower case.
func Origin(target *url.URL) string {
	host := net.JoinHostPort(strings.ToLower(target.Hostname()), target.Port())
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[target.Scheme]
	return target.Scheme + "://" + strings.TrimSuffix(strings.TrimSuffix(host, defaultPort), ":")
}
