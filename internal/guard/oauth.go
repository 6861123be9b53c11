package guard

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/strictjson"
)

// isOAuthBody reports whether a body is a form or a JSON object that no server could take for a JSON-RPC message.
func isOAuthBody(mediaType string, body []byte) bool {
	isAmbiguous := func(key string) bool {
		return strings.Contains(key, "[") || inbound.Resembles(key, "jsonrpc", "method", "params")
	}
	switch mediaType {
	case formType:
		form, err := url.ParseQuery(string(body))
		isForm := err == nil && len(form) > 0 && !bytes.ContainsAny(body, "{[\x00")
		return isForm && !slices.ContainsFunc(slices.Collect(maps.Keys(form)), isAmbiguous)
	case jsonType:
		return strictjson.Read(body, func(r *strictjson.Reader) error {
			if r.Peek() != '{' {
				return inbound.ErrAmbiguous
			}
			return r.Members(func(key []byte) error {
				if isAmbiguous(string(key)) {
					return inbound.ErrAmbiguous
				}
				return r.Skip()
			})
		}) == nil
	}
	return false
}

var metadataParameter = regexp.MustCompile(`(?i)resource_metadata\s*=\s*"?([^"\s,]+)`)

var metadataPaths = regexp.MustCompile(
	`/\.well-known/(oauth-protected-resource|oauth-authorization-server|openid-configuration)`)

const maxMetadataBytes = 64 << 10

// checkOAuthURLs logs, once, that the server sends clients to its own address. The guard cannot mend that,
// since the server takes only tokens that were issued for the resource that it names.
func (g *Guard) checkOAuthURLs(r *request, response *http.Response) {
	if g.hasWarnedOfOAuth.Load() {
		return
	}
	for _, named := range oauthURLsIn(r, response) {
		target, err := url.Parse(named.url)
		if err != nil || !g.isUpstream(target) || target.Host == r.Host || g.hasWarnedOfOAuth.Swap(true) {
			continue
		}
		g.Log.Error("The server's OAuth settings name its own address, so clients go around the guard or stop",
			"field", named.field, "url", logged(target.Scheme+"://"+target.Host+target.Path),
			"fix", "Set the server's resource URL, the audience of its tokens and any issuer of its own to the URL "+
				"that callers use. If the server builds them from the Host header, run the guard with --preserve-host.")
	}
}

type namedURL struct{ field, url string }

// oauthURLsIn returns those that a reply sends a client to. It leaves the body as it was.
func oauthURLsIn(r *request, response *http.Response) (all []namedURL) {
	for _, challenge := range response.Header["Www-Authenticate"] {
		if match := metadataParameter.FindStringSubmatch(challenge); match != nil {
			all = append(all, namedURL{"resource_metadata in WWW-Authenticate", match[1]})
		}
	}
	if !metadataPaths.MatchString(r.URL.Path) || !strings.Contains(response.Header.Get("Content-Type"), "json") {
		return all
	}
	start, _ := io.ReadAll(io.LimitReader(response.Body, maxMetadataBytes)) // the next read meets the error again
	response.Body = readCloser{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	var metadata struct {
		Resource string   `json:"resource"`
		Issuers  []string `json:"authorization_servers"`
		// These are in the metadata of an authorization server.
		Issuer        string `json:"issuer"`
		TokenEndpoint string `json:"token_endpoint"`
	}
	_ = json.Unmarshal(start, &metadata) // a document that cannot be read names nothing
	all = append(all, namedURL{"resource in the metadata", metadata.Resource},
		namedURL{"issuer in the metadata", metadata.Issuer},
		namedURL{"token_endpoint in the metadata", metadata.TokenEndpoint})
	for _, issuer := range metadata.Issuers {
		all = append(all, namedURL{"authorization_servers in the metadata", issuer})
	}
	return all
}

// isUpstream also knows the other names of loopback, and the longer and shorter names of a Service.
func (g *Guard) isUpstream(target *url.URL) bool {
	portOf := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	nameOf := func(u *url.URL) string {
		name := hostnameOf(u)
		if address, _ := netip.ParseAddr(name); address.IsLoopback() || address.IsUnspecified() {
			return "localhost"
		}
		return strings.TrimSuffix(strings.TrimSuffix(name, ".cluster.local"), ".svc")
	}
	isSamePort := target.Port() == g.Upstream.Port() || portOf(target) == portOf(g.Upstream)
	return nameOf(target) == nameOf(g.Upstream) && isSamePort
}
