//go:build promtool

package monitoring

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

type object = map[string]any

// promtool runs a file of unit tests beside the rules that the chart renders.
func promtool(t *testing.T, tests []byte) {
	t.Helper()
	dir := t.TempDir()
	rules, err := yaml.Marshal(object{"groups": []object{{"name": "mcpadmit", "rules": alerts(t)}}})
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "tests.yaml"), tests, 0o600))
	_, err = local.Run("", cmp.Or(os.Getenv("PROMTOOL"), "promtool"), "test", "rules", filepath.Join(dir, "tests.yaml"))
	check(t, err)
}

func TestPromtoolAlerts(t *testing.T) {
	tests, err := os.ReadFile("testdata/alerts.yaml")
	check(t, err)
	for _, a := range alerts(t) {
		if !strings.Contains(string(tests), "alertname: "+a.Alert+"\n") {
			t.Errorf("%s has no test", a.Alert)
		}
	}
	promtool(t, []byte(strings.NewReplacer("RELEASE", `job="mcpadmit-metrics",namespace="ops"`,
		"BACKEND", `job="mcpadmit-metrics",namespace="ops",backend_namespace="shop",backend`).Replace(string(tests))))
}

func TestPromtoolEveryPanelShowsData(t *testing.T) {
	input := []object{{"series": `leader_election_master_status{job="j"}`, "values": "1x5"}}
	for name, labels := range exported(t) {
		series := name + `{job="j"`
		for label, value := range labels {
			series += fmt.Sprintf(",%s=%q", label, value)
		}
		input = append(input, object{"series": series + "}", "values": "0x5"})
	}
	// The fallback to zero would hide a query that matches nothing.
	grafana := strings.NewReplacer("$job", "j", "$backend_namespace", "shop", "$backend", "orders", "$__rate_interval",
		"5m", "$__range", "5m", " or vector(0)", "")
	var queries []object
	for _, panel := range renderDashboard(t).Panels {
		for _, target := range panel.Targets {
			queries = append(queries, object{
				"expr": "count(" + grafana.Replace(target.Expr) + ")", "eval_time": "5m",
				"exp_samples": []object{{"labels": "{}", "value": 1}},
			})
		}
	}
	tests, err := yaml.Marshal(object{
		"tests": []object{{"interval": "1m", "input_series": input, "promql_expr_test": queries}},
	})
	check(t, err)
	promtool(t, tests)
}
