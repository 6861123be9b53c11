package egress

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// OAuth configures the OAuth 2 client credentials grant.
type OAuth struct {
	TokenURL               *url.URL
	ClientID, ClientSecret string
	Scopes                 []string
	Audience, Resource     string
	// TLS is for the token endpoint, and may be nil.
	TLS *tls.Config
	// Tokens outlives the client.
	Tokens *TokenCache
}

// TokenCache keeps an access token between checks. The zero value is ready.
type TokenCache struct {
	mutex   sync.Mutex
	current *oauth2.Token
	// grant is a hash of what current was issued for, so that a new secret, scope or backend gets a new token.
	grant [sha256.Size]byte
	// issued holds the last few tokens, any of which a backend may echo.
	issued []string
}

const rememberedTokens = 4

func (t *TokenCache) get(grant [sha256.Size]byte) string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.grant != grant || !t.current.Valid() {
		return ""
	}
	return t.current.AccessToken
}

func (t *TokenCache) put(grant [sha256.Size]byte, token *oauth2.Token) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.grant, t.current = grant, &oauth2.Token{AccessToken: token.AccessToken, Expiry: token.Expiry}
	t.issued = append(t.issued[max(0, len(t.issued)+1-rememberedTokens):], token.AccessToken)
}

func (t *TokenCache) discard(token string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.current != nil && t.current.AccessToken == token {
		t.current = nil
	}
}

func (t *TokenCache) recent() []string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Clone(t.issued)
}

const tokenTimeout = 30 * time.Second

func (c *Client) accessToken(ctx context.Context) (string, error) {
	oauth := c.identity.OAuth
	grant := sha256.Sum256(fmt.Appendf(nil, "%q", append([]string{
		Origin(c.URL), oauth.TokenURL.String(), oauth.ClientID, oauth.ClientSecret, oauth.Audience, oauth.Resource,
	}, oauth.Scopes...)))
	if token := oauth.Tokens.get(grant); token != "" {
		return token, nil
	}
	config := clientcredentials.Config{
		ClientID: oauth.ClientID, ClientSecret: oauth.ClientSecret, TokenURL: oauth.TokenURL.String(),
		Scopes: oauth.Scopes, EndpointParams: url.Values{},
	}
	for name, value := range map[string]string{"audience": oauth.Audience, "resource": oauth.Resource} {
		if value != "" {
			config.EndpointParams.Set(name, value)
		}
	}
	route := newRoute(c.route.network, oauth.TLS)
	defer route.closeIdleConnections()
	client := &http.Client{Transport: route, CheckRedirect: c.checkRedirect, Timeout: tokenTimeout}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err != nil {
		return "", c.explainTokenError(ctx, err)
	}
	if !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return "", failure.New(failure.TokenRequestFailed, "%s issued a token that cannot be sent in a header. Check tokenURL.", oauth.TokenURL.Host)
	}
	oauth.Tokens.put(grant, token)
	return token.AccessToken, nil
}

// The error codes of RFC 6749 and RFC 8707: the only part of a token response that is ever shown.
var oauthErrorCodes = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client",
	"unsupported_grant_type", "invalid_scope", "invalid_target", "access_denied",
}

func (c *Client) explainTokenError(ctx context.Context, err error) error {
	host := c.identity.OAuth.TokenURL.Host
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		code := "no known error code"
		if slices.Contains(oauthErrorCodes, refused.ErrorCode) {
			code = refused.ErrorCode
		}
		return failure.New(failure.TokenRequestFailed,
			"The token endpoint at %s answered %d (%s). Check the client ID and secret, the scopes, the audience and the resource.",
			host, refused.Response.StatusCode, code)
	}
	if _, unsent := errors.AsType[*url.Error](err); !unsent {
		return failure.New(failure.TokenRequestFailed, "The reply from %s holds no access token. Check tokenURL.", host)
	}
	cause := failure.From(c.explain(ctx, host, err))
	if cause.Reason != failure.AddressDenied {
		cause.Reason = failure.TokenRequestFailed
	}
	return failure.New(cause.Reason, "The token request failed. %s", cause.Message)
}
