package envtest

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func requiring(name, value string, handler, otherwise http.Handler) http.Handler {
	return mcptest.Divert(func(r mcptest.Request) bool { return r.Header.Get(name) == value }, handler, otherwise)
}

var unauthorized = mcptest.Status(http.StatusUnauthorized)

func TestSecretGoesOnlyWhereItSays(t *testing.T) {
	w := newWorld(t)
	b := w.backend("b", requiring("Authorization", "Bearer t0ken", plain("a"), unauthorized),
		"auth: {bearerToken: {name: token, key: token}}")
	missing := describeConditions(b.expect("Stalled=True/SecretRefused"))

	w.secret("token", "https://elsewhere.example, "+strings.Replace(b.server.URL, "http", "https", 1),
		map[string]string{"token": "t0ken\n"})
	b.recheck()
	w.must(equal("the message for a Secret that exists", describeConditions(b.read().Status), missing))
	w.must(equal("requests", len(b.server.Requests("")), 0))

	_, command, _ := strings.Cut(missing, "with: ")
	command, _, _ = strings.Cut(command, "\n")
	_, err := w.cluster.Run("", "sh", "-c", command)
	w.must(err)
	b.expectReady()
	secret := &corev1.Secret{}
	w.must(w.get("token", secret))
	w.expectIn(secret.Annotations[v1alpha1.AllowedOriginsAnnotation], "https://elsewhere.example")

	b.edit("auth: {bearerToken: {key: other}}")
	b.expect("Stalled=True/InvalidCredential", "the key other")
}

func TestRotatedSecretIsUsedAtTheNextCheck(t *testing.T) {
	w := newWorld(t)
	accepting := func(key string) http.Handler {
		return requiring("X-Key", key, requiring("Authorization", "Bearer wide",
			listing(mcptest.Annotated("a"), mcptest.Optional("purge")), listing(mcptest.Annotated("a"))), unauthorized)
	}
	server := w.serve(accepting("one"))
	w.secret("s", server.URL+"/", map[string]string{"key": "one\r\n", "wide": "wide"})
	const key = "headers: [{name: X-Key, valueFrom: {name: s, key: key}}]"
	b := w.backendOn("b", server,
		"interval: 5s, auth: {"+key+"}, hiddenTools: {referenceAuth: {bearerToken: {name: s, key: wide}, "+key+"}}")
	w.expectIn(fmt.Sprint(b.expectReady().HiddenTools), "{purge NotEnforced HiddenToolUnchecked")
	b.expectAdmitted("a")
	calls := server.CallsTo("a")

	server.Set(accepting("two"))
	w.secret("s", server.URL, map[string]string{"key": "two", "wide": "wide"})
	w.await(func() error { return equal("probed as the new identity", server.CallsTo("a") >= 2*calls, true) })
	b.expect("Ready=True", "HeadersEnforced=True")
}

func issuing(token string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token)
	}
}

func oauth2(issuer *mcptest.Server) string {
	return fmt.Sprintf("oauth2: {tokenURL: %q, clientID: id, clientSecret: {name: client, key: secret}}", issuer.URL)
}

func TestOAuth(t *testing.T) {
	w := newWorld(t)
	issuer, server := w.serve(unauthorized),
		w.serve(requiring("Authorization", "Bearer first", plain("a"), unauthorized))
	b := w.backendOn("b", server, "auth: {"+oauth2(issuer)+"}")
	for _, origins := range []string{server.URL, issuer.URL} {
		w.secret("client", origins, map[string]string{"secret": "s"})
		b.recheck()
		b.expect("Stalled=True/SecretRefused", "="+server.URL+","+issuer.URL)
	}
	w.must(equal("token requests", len(issuer.Requests("")), 0))
	w.secret("client", server.URL+","+issuer.URL, map[string]string{"secret": "s"})
	b.recheck()
	b.expect("Reachable=False/TokenRequestFailed")

	issuer.Set(issuing("first"))
	b.expectReady()
	issued := len(issuer.Requests(""))
	b.recheck()
	w.must(equal("token requests after a forced check", len(issuer.Requests("")), issued+1))
	issuer.Set(issuing("second"))
	b.change(requiring("Authorization", "Bearer second", plain("a", "b"), unauthorized))
	b.expectAdmitted("a b")
	w.must(equal("token requests after another", len(issuer.Requests("")), issued+2))
}

func TestMutualTLS(t *testing.T) {
	w := newWorld(t)
	clientCert, clientKey, err := cert.GenerateSelfSignedCertKey("operator", nil, nil)
	w.must(err)
	server := mcptest.NewServer(plain("a"))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12,
		VerifyConnection: func(state tls.ConnectionState) error {
			block, _ := pem.Decode(clientCert)
			return equal("client certificate", string(state.PeerCertificates[0].Raw), string(block.Bytes))
		}}
	server.StartTLS()
	t.Cleanup(server.Stop)
	ca := map[string]string{
		"ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	}
	w.must(w.cluster.Client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "ca"}, Data: ca,
	}))
	w.secret("ca", server.URL, ca)
	w.secret("client", server.URL, map[string]string{"tls.crt": string(clientCert), "tls.key": string(clientKey)})

	b := w.backendOn("b", server, "")
	b.expect("Reachable=False/TLSFailed", "unknown authority")
	b.edit("tls: {caBundle: {configMap: {name: ca, key: ca.crt}}, serverName: wrong.test}")
	b.expect("Reachable=False/TLSFailed", "tls.serverName")
	b.edit("tls: {serverName: example.com}")
	b.expect("Reachable=False/TLSFailed", "tls.clientCertificate")
	b.edit("tls: {clientCertificate: {name: client}}")
	b.expectReady()
	b.edit("tls: {caBundle: {configMap: null, secret: {name: ca, key: ca.crt}}}")
	b.expectReady()
}

func TestStreamFollowsARotatedCABundle(t *testing.T) {
	w := newWorld(t)
	var serving atomic.Pointer[tls.Certificate]
	rotate := func() {
		chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		w.must(err)
		certificate, err := tls.X509KeyPair(chain, key)
		w.must(err)
		serving.Store(&certificate)
		w.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: ca}, data: {ca.crt: %q}}", chain))
	}
	rotate()
	sdk := mcptest.NewSDK("s", mcptest.Plain("a", ""))
	server := mcptest.NewServer(sdk.Stateless())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return &tls.Config{Certificates: []tls.Certificate{*serving.Load()}}, nil
	}}
	server.StartTLS()
	t.Cleanup(server.Stop)
	b := w.backendOn("b", server, "interval: 24h, tls: {caBundle: {configMap: {name: ca, key: ca.crt}}}")
	streams := func(want int) func() error {
		return func() error { return equal("streams", len(server.Requests("subscriptions/listen")), want) }
	}
	w.await(streams(1))
	w.await(func() error {
		return equal("listings, with the stream's own", server.Listings(), 2)
	})

	rotate()
	b.recheck()
	w.await(streams(2))
	server.CloseClientConnections()
	w.await(streams(3))
	sdk.Put(mcptest.Plain("b", ""))
	b.expectAdmitted("a b")
}

func TestEchoedCredentialsAppearNowhere(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t, "--zap-log-level=5")
	scrape := w.withMetrics()
	w.start()
	const mark = "MARKED"
	echo := func(respond func(http.ResponseWriter, *http.Request, string)) http.HandlerFunc {
		return func(response http.ResponseWriter, request *http.Request) {
			respond(response, request, request.Header.Get("Authorization")+" "+
				strings.ReplaceAll(request.Header.Get("X-Key"), "/", "%2f")[:20])
		}
	}
	inTools := echo(func(response http.ResponseWriter, request *http.Request, sent string) {
		(&mcptest.Mock{Version: sent, Tools: []string{
			mcptest.Plain("clean", ""), mcptest.Plain("leaks", "Called with "+sent), mcptest.Plain(sent, ""),
			fmt.Sprintf(
				`{"name":"deep","inputSchema":{"type":"object","properties":{%q:{"type":%[1]q,"x-mcp-header":%[1]q}}}}`,
				sent),
		}}).ServeHTTP(response, request)
	})
	issuer, server := w.serve(issuing(mark+"-access-token-0123")), w.serve(inTools)
	w.secret("client", server.URL+","+issuer.URL, map[string]string{
		"secret": mark + "-client-secret-0123", "key": mark + "/header+value/0123==",
	})
	b := w.backendOn("b", server,
		"auth: {"+oauth2(issuer)+", headers: [{name: X-Key, valueFrom: {name: client, key: key}}]}")

	inspect := func(conditions ...string) {
		t.Helper()
		b.expect(conditions...)
		everything := w.kubectl("get", "mcpbe,configmaps,events", "-o", "yaml") + w.manager.Output() + scrape()
		configMaps := &corev1.ConfigMapList{}
		w.must(w.cluster.Client.List(t.Context(), configMaps, client.InNamespace(w.namespace)))
		for _, configMap := range configMaps.Items {
			for _, packed := range configMap.BinaryData {
				var content any
				w.must(store.Unpack(packed, &content))
				everything += fmt.Sprint(content)
			}
		}
		if at := strings.Index(everything, mark); at >= 0 {
			t.Fatalf("leaked: %s", everything[max(0, at-200):at+50])
		}
	}
	b.expectEvents("Tool leaks is excluded by CredentialEchoed")
	inspect("Ready=True", "ToolsValid=False")
	b.expectAdmitted("clean")
	b.edit("rules: [{name: CredentialEchoed, action: Ignore}]")
	inspect("Admitted 3")
	b.edit("approval: {required: true}")
	inspect("NoToolsAdmitted")

	for reason, respond := range map[string]func(http.ResponseWriter, *http.Request, string){
		"RequestRejected": func(w http.ResponseWriter, r *http.Request, sent string) {
			mcptest.Error(400, -32020, sent)(w, r)
		},
		"ServerError": func(w http.ResponseWriter, _ *http.Request, sent string) {
			http.Error(w, sent, http.StatusBadGateway)
		},
		"Redirected": func(w http.ResponseWriter, r *http.Request, _ string) {
			http.Redirect(w, r, "/"+r.Header.Get("X-Key"), http.StatusFound)
		},
		"Unauthorized": func(w http.ResponseWriter, _ *http.Request, sent string) {
			w.Header().Set("WWW-Authenticate", `Bearer scope="`+sent+`"`)
			w.WriteHeader(http.StatusUnauthorized)
		},
	} {
		b.change(echo(respond))
		b.expectEvents("Warning " + reason)
		inspect("Reachable=False/" + reason)
	}
}
