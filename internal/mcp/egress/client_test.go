package egress

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestOrigin(t *testing.T) {
	for text, want := range map[string]string{
		"HTTP://Example.com:80/a?b": "http://example.com", "https://example.com:443": "https://example.com",
		"https://example.com:80": "https://example.com:80", "http://[::1]:8080/": "http://[::1]:8080",
		"http://[::80]/": "http://[::80]",
	} {
		if got := Origin(mustURL(text)); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestOAuthTokenIsCachedAndRenewed(t *testing.T) {
	var issued, oldestValid atomic.Int64
	issuer := serve(t, func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		if got := fmt.Sprint(id, " ", secret[:6], " ", r.FormValue("scope"), " ", r.FormValue("audience"), " ",
			r.FormValue("resource")); got != "id secret a b aud urn:res" {
			t.Errorf("the token request has %s", got)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%d","expires_in":3600}`, issued.Add(1))
	})
	backend := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") < fmt.Sprint("Bearer ", oldestValid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, r.Header.Get("Authorization"), string(body))
	})

	tokens := &TokenCache{}
	expect := func(secret, want string) {
		t.Helper()
		oauth := &OAuth{
			TokenURL: mustURL(issuer.URL), ClientID: "id", ClientSecret: secret, Scopes: []string{"a", "b"},
			Audience: "aud", Resource: "urn:res", Tokens: tokens,
		}
		if got, err := post(t, New(SystemNetwork(), mustURL(backend.URL), nil, Identity{OAuth: oauth})); got != want ||
			err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	expect("secret", "Bearer 1{}")
	expect("secret", "Bearer 1{}")
	oldestValid.Store(2)
	expect("secret", "Bearer 2{}")
	expect("secret-rotated", "Bearer 3{}")
	oldestValid.Store(9)
	expect("secret-rotated", "Bearer 4{}") // renewed once, not for ever
}

func TestTokenErrorsQuoteNothing(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the client secret followed a redirect") })
	for want, handler := range map[string]http.HandlerFunc{
		"401 (invalid_client)": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client","error_description":"MARKED"}`)
		},
		"500 (no known error code)": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "error=MARKED", http.StatusInternalServerError)
		},
		"holds no access token": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>MARKED") },
		"another origin": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		},
	} {
		oauth := &OAuth{TokenURL: mustURL(serve(t, handler).URL), ClientSecret: "MARKED", Tokens: &TokenCache{}}
		_, err := post(t, New(SystemNetwork(), mustURL(other.URL), nil, Identity{OAuth: oauth}))
		if !failure.Is(err, failure.TokenRequestFailed) || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "MARKED") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestConnectionFailuresExplainThemselves(t *testing.T) {
	secure := func(clientAuth tls.ClientAuthType) (*httptest.Server, *tls.Config) {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: clientAuth}, log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		return server, server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	}
	open, misnamed := secure(tls.NoClientCert)
	misnamed.ServerName = "other.test"
	mutual, trusting := secure(tls.RequireAnyClientCert)
	trusting.MaxVersion = tls.VersionTLS12 // in 1.3 the alert races with the request
	closed := mcptest.Serve(nil)
	closed.Stop()
	garbage := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, "-ERR MARKED\r\n")
		_ = conn.Close()
	})

	for _, c := range []struct {
		url    string
		tls    *tls.Config
		reason failure.Reason
		advice string
	}{
		{closed.URL, nil, failure.ConnectionRefused, "Check the port"},
		{open.URL, nil, failure.TLSFailed, "tls.caBundle"},
		{open.URL, misnamed, failure.TLSFailed, "tls.serverName"},
		{mutual.URL, trusting, failure.TLSFailed, "tls.clientCertificate"},
		{strings.Replace(garbage.URL, "http", "https", 1), nil, failure.TLSFailed, "Use http://"},
		{garbage.URL, nil, failure.NotMCP, "the port"},
		{
			serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL, nil,
			failure.ConnectionFailed, "logs",
		},
	} {
		_, err := post(t, New(SystemNetwork(), mustURL(c.url+"/?key=MARKED"), c.tls, Identity{}))
		if !failure.Is(err, c.reason) || !strings.Contains(err.Error(), c.advice) ||
			strings.Contains(err.Error(), "MARKED") {
			t.Errorf("want %s with %q, got %v", c.reason, c.advice, err)
		}
	}
}

func TestForbiddenRenewsAnOldToken(t *testing.T) {
	var issued, oldestAllowed atomic.Int64
	issuer := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%d","expires_in":3600}`, issued.Add(1))
	})
	backend := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") < fmt.Sprint("Bearer ", oldestAllowed.Load()) {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, r.Header.Get("Authorization"))
	})
	oauth := &OAuth{TokenURL: mustURL(issuer.URL), ClientID: "id", ClientSecret: "secret", Tokens: &TokenCache{}}
	expect := func(isProbe bool, want string) {
		t.Helper()
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, backend.URL, nil)
		request.Close = isProbe
		response, err := New(SystemNetwork(), mustURL(backend.URL), nil, Identity{OAuth: oauth}).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		got, _ := io.ReadAll(response.Body)
		if string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(false, "Bearer 1")
	oldestAllowed.Store(2)
	expect(true, "Bearer 1") // a probe is never sent twice
	expect(false, "Bearer 2")
	oldestAllowed.Store(9)
	oauth.Tokens.Clear()
	expect(false, "Bearer 3") // a new token is not renewed
}

func TestTokenErrorIsThatOfTheSupportedStyle(t *testing.T) {
	for _, supportsHeader := range []bool{true, false} {
		issuer := serve(t, func(w http.ResponseWriter, r *http.Request) {
			code := "invalid_client"
			if _, _, inHeader := r.BasicAuth(); inHeader == supportsHeader {
				code = "invalid_scope"
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":%q}`, code)
		})
		oauth := &OAuth{TokenURL: mustURL(issuer.URL), ClientID: "id", ClientSecret: "secret", Tokens: &TokenCache{}}
		_, err := post(t, New(SystemNetwork(), mustURL(issuer.URL), nil, Identity{OAuth: oauth}))
		if err == nil || !strings.Contains(err.Error(), "invalid_scope") {
			t.Errorf("a provider that supports the header (%t): got %v", supportsHeader, err)
		}
	}
}
