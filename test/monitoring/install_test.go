package monitoring

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const testdata = "test/monitoring/testdata/"

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := local.Kubectl(args...)
	check(t, err)
	return output
}

// field decodes one field of the release's object of a kind.
func field[T any](t *testing.T, kind, path string) (value T) {
	t.Helper()
	check(t, yaml.Unmarshal(
		[]byte(kubectl(t, "get", kind, "mcpadmit", "--namespace=ops", "--output=jsonpath={"+path+"}")), &value))
	return value
}

func TestChartWithEverythingOn(t *testing.T) {
	kubectl(t, "apply", "--filename="+testdata+"crds.yaml")
	kubectl(t, "wait", "--for=condition=Established", "--filename="+testdata+"crds.yaml")
	release, err := local.Install(cluster.Chart, "mcpadmit", "ops", "--values="+testdata+"everything.yaml")
	check(t, err)

	t.Run("selectors find their objects", func(t *testing.T) {
		deployment, service := &appsv1.Deployment{}, &corev1.Service{}
		check(t, local.Client.Get(t.Context(), client.ObjectKey{Namespace: "ops", Name: "mcpadmit"}, deployment))
		job := field[string](t, "prometheusrule", ".spec.groups[0].rules[0].labels.job")
		check(t, local.Client.Get(t.Context(), client.ObjectKey{Namespace: "ops", Name: job}, service))
		for _, c := range []struct {
			kind, path string
			target     labels.Set
		}{
			{"servicemonitor", ".spec.selector", service.Labels},
			{"poddisruptionbudget", ".spec.selector", deployment.Spec.Template.Labels},
			{"networkpolicy", ".spec.podSelector", deployment.Spec.Template.Labels},
		} {
			if selector := field[labels.Set](t, c.kind, c.path+".matchLabels"); len(selector) == 0 ||
				!selector.AsSelector().Matches(c.target) {
				t.Errorf("the %s selects %v, not %v", c.kind, selector, c.target)
			}
		}
		if port := field[string](t, "servicemonitor", ".spec.endpoints[0].port"); port != service.Spec.Ports[0].Name {
			t.Errorf("the Service has no port %q", port)
		}
		if found := kubectl(t, "get", "configmaps", "--namespace=default",
			"--selector=grafana_dashboard=1", "--output=name"); found != "configmap/mcpadmit-dashboard\n" {
			t.Errorf("Grafana's sidecar would find %q", found)
		}
	})

	t.Run("only a reader may scrape", func(t *testing.T) {
		scrape := startManager(t, release)
		token := func(account string) string {
			kubectl(t, "create", "serviceaccount", account, "--namespace=default")
			token, err := local.Token("default", account)
			check(t, err)
			return token
		}
		reader := token("prometheus")
		check(t, cluster.Await(2*time.Minute, func() error {
			// This series is controller-runtime's, and MCPAdmitNoLeader rests on it.
			if status, body := scrape(reader); !strings.Contains(body,
				`leader_election_master_status{name="mcpadmit"} 1`) {
				return fmt.Errorf("no leader in a scrape that gave %d: %.500s", status, body)
			}
			return nil
		}))
		for token, want := range map[string]int{token("other"): http.StatusForbidden, "": http.StatusUnauthorized} {
			if status, body := scrape(token); status != want {
				t.Errorf("got %d, want %d: %.200s", status, want, body)
			}
		}
	})
}

// startManager serves metrics with a certificate for the Service,
// and returns a scraper that verifies it as the ServiceMonitor says.
func startManager(t *testing.T, release *cluster.Release) func(token string) (int, string) {
	t.Helper()
	dir := t.TempDir()
	chain, key, err := cert.GenerateSelfSignedCertKey("mcpadmit-metrics.ops.svc", nil, nil)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "tls.crt"), chain, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
	program, err := local.Build("manager", "./cmd/manager")
	check(t, err)
	address, err := mcptest.ReservedAddress()
	check(t, err)
	manager, err := release.StartManager(program, "--metrics-bind-address="+address, "--metrics-cert-path="+dir)
	check(t, err)
	t.Cleanup(manager.Crash)

	endpoint := field[struct {
		Scheme, Path string
		TLSConfig    struct{ ServerName string }
	}](t, "servicemonitor", ".spec.endpoints[0]")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	scraper := &http.Client{
		Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: endpoint.TLSConfig.ServerName},
		},
	}
	return func(token string) (int, string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet,
			endpoint.Scheme+"://"+address+endpoint.Path, nil)
		check(t, err)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := scraper.Do(request)
		if err != nil {
			return 0, err.Error()
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		check(t, err)
		return response.StatusCode, string(body)
	}
}
