package egress

import (
	"cmp"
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

// Clear has the next request get a new token.
func (t *TokenCache) Clear() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.current = nil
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
	token, err := requestToken(context.WithValue(ctx, oauth2.HTTPClient, client), config)
	if err != nil {
		return "", c.explainTokenError(ctx, err)
	}
	if !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return "", failure.New(failure.TokenRequestFailed,
			"%s issued a token that cannot be sent in a header. Check tokenURL.", oauth.TokenURL.Host)
	}
	oauth.Tokens.put(grant, token)
	c.hasNewToken.Store(true)
	return token.AccessToken, nil
}

// requestToken tries both ways to authenticate a client. If both fail, it returns the error of the one that the
// provider understood. x/oauth2 would return the second, which from most providers is only a refusal of that way.
func requestToken(ctx context.Context, config clientcredentials.Config) (*oauth2.Token, error) {
	config.AuthStyle = oauth2.AuthStyleInHeader
	token, inHeader := config.Token(ctx)
	_, unsent := errors.AsType[*url.Error](inHeader)
	if inHeader == nil || unsent {
		return token, inHeader
	}
	config.AuthStyle = oauth2.AuthStyleInParams
	token, inBody := config.Token(ctx)
	if inBody == nil || progressOf(inBody) > progressOf(inHeader) {
		return token, inBody
	}
	return nil, inHeader
}

// progressOf ranks how far a provider got with a request that it refused.
func progressOf(err error) int {
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !ok || refused.ErrorCode == "invalid_request" || !slices.Contains(oauthErrorCodes, refused.ErrorCode):
		return 0
	case refused.ErrorCode == "invalid_client":
		return 1
	}
	return 2 // it has recognised the client
}

// The error codes of RFC 6749 and RFC 8707: the only part of a token response that is ever shown.
var oauthErrorCodes = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client",
	"unsupported_grant_type", "invalid_scope", "invalid_target", "access_denied",
}

var oauthAdvice = map[string]string{
	"invalid_client": "Check the client ID and secret.",
	"unauthorized_client": "Check the client ID and secret, and allow the client to use the " +
		"client credentials grant.",
	"unsupported_grant_type": "Allow the client to use the client credentials grant.",
	"invalid_scope":          "Check the scopes.",
	"invalid_target":         "Check the audience and the resource.",
}

func (c *Client) explainTokenError(ctx context.Context, err error) error {
	host := c.identity.OAuth.TokenURL.Host
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		code := "no known error code"
		if slices.Contains(oauthErrorCodes, refused.ErrorCode) {
			code = refused.ErrorCode
		}
		advice := cmp.Or(oauthAdvice[code], "Check tokenURL, the client ID and secret, the scopes and the audience.")
		if c.identity.OAuth.Resource != "" && code != "invalid_client" {
			advice += " Some providers, such as Entra ID, refuse the resource parameter, " +
				"so try without oauth2.resource."
		}
		return failure.New(failure.TokenRequestFailed,
			"The token endpoint at %s answered the client credentials grant with %d (%s). %s", host,
			refused.Response.StatusCode, code, advice)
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
