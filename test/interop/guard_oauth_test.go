//go:build interop

package interop

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// oneHost is the network of a client that can reach only the guard.
type oneHost string

func (h oneHost) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != string(h) {
		return nil, errors.New("the client went around the guard, to " + r.URL.String())
	}
	return http.DefaultTransport.RoundTrip(r)
}

// logIn has go-sdk's client find the provider, register, get a code and trade it for a token.
func logIn(t *testing.T, endpoint string) (*mcp.ClientSession, error) {
	const callback = "http://127.0.0.1/callback" // the redirect to it is read, and not followed
	guard, err := url.Parse(endpoint)
	must(t, err)
	network := oneHost(guard.Host)
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		RedirectURL: callback,
		Client:      &http.Client{Transport: network},
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{
				RedirectURIs: []string{callback}, TokenEndpointAuthMethod: "none",
			},
		},
		AuthorizationCodeFetcher: func(
			ctx context.Context, args *auth.AuthorizationArgs,
		) (*auth.AuthorizationResult, error) {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, args.URL, nil)
			response, err := network.RoundTrip(request)
			if err != nil {
				return nil, err
			}
			defer response.Body.Close()
			redirect, err := response.Location()
			if err != nil {
				return nil, err
			}
			query := redirect.Query()
			return &auth.AuthorizationResult{
				Code:  query.Get("code"),
				State: query.Get("state"),
				Iss:   query.Get("iss"),
			}, nil
		},
	})
	must(t, err)
	transport := &mcp.StreamableClientTransport{
		Endpoint: endpoint, OAuthHandler: handler, HTTPClient: &http.Client{Transport: network},
	}
	return mcp.NewClient(&mcp.Implementation{Name: "c", Version: "1"}, nil).Connect(t.Context(), transport, nil)
}

func TestAClientCompletesOAuthThroughTheGuard(t *testing.T) {
	t.Parallel()
	s := typeScript1.serveWith(t, "oauth", guardedFile)
	guard := s.behindGuard(t, definitionsNamed(t, "changed"), "--preserve-host")
	session, err := logIn(t, guard.url)
	must(t, err)
	defer func() { _ = session.Close() }()
	listed, err := session.ListTools(t.Context(), nil)
	must(t, err)
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "changed"})
	must(t, err)
	if runs := s.counters(t).Runs; len(listed.Tools) != 1 || runs != 1 {
		t.Errorf("the client has %d tools, and %d ran", len(listed.Tools), runs)
	}
	if reply := post(t, guard.url, http.Header{}, object{}); reply.status != http.StatusUnauthorized {
		t.Errorf("a client that posts {} gets %d %s", reply.status, reply.text)
	}
}

func TestTheGuardLogsWhyOAuthGoesAroundIt(t *testing.T) {
	t.Parallel()
	guard := typeScript1.serveWith(t, "oauth", guardedFile).startGuard(t, nil)
	if _, err := logIn(t, guard.URL); err == nil {
		t.Fatal("the client has logged in, although the server names its own address")
	}
	await(t, "the log line", func() bool { return strings.Count(guard.Output(), "--preserve-host") == 1 })
}
