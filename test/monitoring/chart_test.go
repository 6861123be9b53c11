package monitoring

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"
)

func TestWhatIsOnByDefault(t *testing.T) {
	for flag, want := range map[string][]string{
		"replicas=2":                        {"PodDisruptionBudget"},
		"replicas=1":                        nil,
		"podDisruptionBudget.enabled=false": nil,
	} {
		text, err := template("--set=" + flag)
		check(t, err)
		got := slices.DeleteFunc([]string{
			"PodDisruptionBudget", "ServiceMonitor", "PrometheusRule", "ConfigMap", "NetworkPolicy",
		}, func(kind string) bool {
			return !strings.Contains(text, "\nkind: "+kind+"\n")
		})
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", flag, got, want)
		}
	}
}

func TestValuesThatCannotWorkAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"metrics.enabled=false,metrics.serviceMonitor.enabled=true":                        "needs metrics.enabled",
		"metrics.enabled=false,metrics.prometheusRule.enabled=true":                        "needs metrics.enabled",
		"metrics.prometheusRule.enabled=true,metrics.prometheusRule.overrides.Typo.for=1h": "no alert is named Typo",
		"metrics.readers[0].name=a,metrics.readers[0].namespace=b,watchNamespaces={shop}":  "needs cluster-wide rights",
		"metrics.readers[0].name=a":            "namespace",
		"metrics.serviceMonitor.interval=soon": "interval",
	} {
		if output, err := template("--set=" + values); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: want a refusal with %q, got %v", values, want, err)
		}
	}
}

func TestServiceMonitorTransport(t *testing.T) {
	const ownToken = "bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token"
	for flag, transport := range map[string]string{
		"secure=true":  "scheme: https, tlsConfig: {insecureSkipVerify: true}, " + ownToken,
		"secure=false": "scheme: http",
		"certificateSecret=tls": "scheme: https, tlsConfig: {serverName: mcpadmit-metrics.ops.svc, " +
			"ca: {secret: {name: tls, key: ca.crt}}}, " +
			ownToken,
		"serviceMonitor.tlsConfig.serverName=other": "scheme: https, tlsConfig: {serverName: other}, " + ownToken,
		"serviceMonitor.tokenSecret=scraper": "scheme: https, tlsConfig: {insecureSkipVerify: true}, " +
			"authorization: {credentials: {name: scraper, key: token}}",
	} {
		var want []any
		check(t, yaml.Unmarshal([]byte("[{port: metrics, path: /metrics, interval: 30s, "+transport+"}]"), &want))
		monitor := render[struct{ Spec struct{ Endpoints []any } }](t, "servicemonitor.yaml",
			"--set=metrics.serviceMonitor.enabled=true,metrics."+flag)
		if !reflect.DeepEqual(monitor.Spec.Endpoints, want) {
			t.Errorf("%s: got %v, want %v", flag, monitor.Spec.Endpoints, want)
		}
	}
}

func TestNetworkPolicy(t *testing.T) {
	const health = "{ports: [{port: health, protocol: TCP}]}"
	const metrics = "ports: [{port: metrics, protocol: TCP}, {port: 15008, protocol: TCP}]"
	for flag, spec := range map[string]string{
		"metrics.enabled=true":  "{policyTypes: [Ingress], ingress: [" + health + ", {" + metrics + "}]}",
		"metrics.enabled=false": "{policyTypes: [Ingress], ingress: [" + health + "]}",
		"networkPolicy.metricsFrom[0].podSelector.matchLabels.app=p,networkPolicy.egress[0].ports[0].port=443": "{policyTypes: [Ingress, Egress], " +
			"ingress: [" + health + ", {from: [{podSelector: {matchLabels: {app: p}}}], " + metrics +
			"}], egress: [{ports: [{port: 443}]}]}",
	} {
		got := render[networkingv1.NetworkPolicy](t, "networkpolicy.yaml",
			"--set=networkPolicy.enabled=true,"+flag).Spec
		want := networkingv1.NetworkPolicySpec{PodSelector: got.PodSelector}
		check(t, yaml.Unmarshal([]byte(spec), &want))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", flag, &got, &want)
		}
	}
}

func TestAlertsCanBeTuned(t *testing.T) {
	const prefix = "--set=metrics.prometheusRule."
	tuned := map[string]alert{}
	for _, a := range alerts(t, prefix+"staleSeconds=1209600", prefix+"alertLabels.team=platform",
		prefix+"overrides.MCPAdmitDown.enabled=false",
		prefix+"overrides.MCPAdmitToolsHeld.for=4h", prefix+"overrides.MCPAdmitToolsHeld.severity=page") {
		tuned[a.Alert] = a
	}
	if _, kept := tuned["MCPAdmitDown"]; kept || len(tuned) != len(alerts(t))-1 {
		t.Errorf("want all alerts but MCPAdmitDown, got %v", tuned)
	}
	if held := tuned["MCPAdmitToolsHeld"]; held.For != "4h" || held.Labels["severity"] != "page" ||
		held.Labels["team"] != "platform" {
		t.Errorf("the override is not applied: %v", held)
	}
	if stale := tuned["MCPAdmitBackendStale"]; !strings.Contains(stale.Expr, "> 1209600\n") ||
		stale.Labels["severity"] != "warning" {
		t.Errorf("want only a new threshold: %v", stale)
	}
}
