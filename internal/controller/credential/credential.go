// Package credential turns a spec's references to Secrets and ConfigMaps into identities and TLS settings.
package credential

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// Loader reads what one check of one backend needs. Load TLS first. Its errors are failures.
type Loader struct {
	// Reader must not cache, so that no Secret stays in memory and a rotated one is seen at once.
	Reader    client.Reader
	Namespace string
	Target    *url.URL

	backendTLS *tls.Config
	caBundle   []byte
	versions   []string
}

// Versions changes when any Secret that was read so far does. It says nothing of their values.
func (l *Loader) Versions() string { return strings.Join(l.versions, ",") }

// Fingerprint changes when anything that was read so far does, the CA bundle included.
func (l *Loader) Fingerprint() string {
	return fmt.Sprintf("%s,%x", l.Versions(), sha256.Sum256(l.caBundle))
}

// Presented returns a hash of an identity, and of the client certificate and the trust that TLS has loaded.
func (l *Loader) Presented(identity egress.Identity) [sha256.Size]byte {
	text := fmt.Appendf(nil, "%q %q", identity.Header, l.caBundle)
	if o := identity.OAuth; o != nil {
		text = fmt.Appendf(
			text,
			" oauth %q",
			[]any{o.TokenURL, o.ClientID, o.ClientSecret, o.Scopes, o.Audience, o.Resource},
		)
	}
	if config := l.backendTLS; config != nil {
		text = fmt.Appendf(text, " tls %q", config.ServerName)
		for _, certificate := range config.Certificates {
			text = fmt.Appendf(text, " %q", certificate.Certificate)
		}
	}
	return sha256.Sum256(text)
}

// TLS returns the settings for the backend, or nil for the defaults.
func (l *Loader) TLS(ctx context.Context, spec *v1alpha1.TLS) (*tls.Config, error) {
	if spec == nil {
		return nil, nil
	}
	config := &tls.Config{ServerName: string(spec.ServerName)}
	if spec.CABundle != nil {
		var err error
		if l.caBundle, err = l.readCABundle(ctx, spec.CABundle); err != nil {
			return nil, err
		}
		config.RootCAs, err = egress.Roots("tls.caBundle", l.caBundle)
		if err != nil {
			return nil, failure.New(failure.InvalidCredential,
				"tls.caBundle is missing or holds no PEM certificate. Check its name and key.")
		}
	}
	if ref := spec.ClientCertificate; ref != nil {
		secret, err := l.secret(ctx, ref.Name, l.Target)
		if err != nil {
			return nil, err
		}
		certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err != nil {
			return nil, failure.New(failure.InvalidCredential,
				"Secret %s needs a PEM certificate in tls.crt and its key in tls.key.", ref.Name)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	l.backendTLS = config
	return config, nil
}

func (l *Loader) readCABundle(ctx context.Context, bundle *v1alpha1.CABundle) ([]byte, error) {
	if bundle.Secret != nil {
		value, err := l.value(ctx, *bundle.Secret, l.Target)
		return []byte(value), err
	}
	ref, configMap := bundle.ConfigMap, &corev1.ConfigMap{}
	if err := l.Reader.Get(ctx, client.ObjectKey{Namespace: l.Namespace, Name: string(ref.Name)},
		configMap); client.IgnoreNotFound(err) != nil {
		return nil, l.lookupFailed("ConfigMap", ref.Name, err)
	}
	return []byte(strings.TrimPrefix(configMap.Data[ref.Key]+string(configMap.BinaryData[ref.Key]), "\uFEFF")), nil
}

// Identity returns the credentials of auth, which may be nil.
func (l *Loader) Identity(
	ctx context.Context, auth *v1alpha1.Auth, tokens *egress.TokenCache,
) (egress.Identity, error) {
	identity := egress.Identity{Header: http.Header{}}
	if auth == nil {
		return identity, nil
	}
	set := func(name, prefix string, ref v1alpha1.KeyRef) error {
		value, err := l.value(ctx, ref, l.Target)
		if err == nil && !httpguts.ValidHeaderFieldValue(value) {
			err = failure.New(failure.InvalidCredential,
				"The key %s of Secret %s has several lines or control characters, so it cannot be a header. "+
					"Store only the value, on one line.", ref.Key, ref.Name)
		}
		identity.Header.Set(name, prefix+strings.TrimPrefix(value, prefix))
		return err
	}
	for _, header := range auth.Headers {
		if err := set(header.Name, "", header.ValueFrom); err != nil {
			return egress.Identity{}, err
		}
	}
	var err error
	switch {
	case auth.BearerToken != nil:
		err = set("Authorization", "Bearer ", *auth.BearerToken)
	case auth.OAuth2 != nil:
		identity.OAuth, err = l.oauth(ctx, auth.OAuth2, tokens)
	}
	return identity, err
}

func (l *Loader) oauth(ctx context.Context, spec *v1alpha1.OAuth2, tokens *egress.TokenCache) (*egress.OAuth, error) {
	tokenURL, err := egress.ParseURL(string(spec.TokenURL))
	if err != nil {
		return nil, failure.New(failure.InvalidCredential, "tokenURL: %v.", err)
	}
	// The secret goes to the token endpoint, and what it buys goes to the backend.
	clientSecret, err := l.value(ctx, spec.ClientSecret, l.Target, tokenURL)
	if err != nil {
		return nil, err
	}
	oauth := &egress.OAuth{
		TokenURL: tokenURL, ClientID: spec.ClientID, ClientSecret: clientSecret,
		Audience: spec.Audience, Resource: spec.Resource, Tokens: tokens,
	}
	for _, scope := range spec.Scopes {
		oauth.Scopes = append(oauth.Scopes, string(scope))
	}
	if egress.Origin(tokenURL) == egress.Origin(l.Target) {
		oauth.TLS = l.backendTLS
	} else if l.caBundle != nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		egress.AddRoots(roots, l.caBundle)
		oauth.TLS = &tls.Config{RootCAs: roots}
	}
	return oauth, nil
}
