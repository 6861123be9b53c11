// Package monitoring tests the chart's ServiceMonitor, alerts, dashboard, NetworkPolicy and PodDisruptionBudget.
package monitoring

import (
	"encoding/json"
	"log"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/test/cluster"
)

var local *cluster.Cluster

func TestMain(m *testing.M) {
	var err error
	if local, err = cluster.Start(); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := local.Stop(); err != nil {
		log.Print(err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func template(flags ...string) (string, error) {
	return local.Helm(append([]string{"template", "mcpadmit", cluster.Chart, "--namespace=ops"}, flags...)...)
}

// render decodes the object that one template gives.
func render[T any](t *testing.T, file string, flags ...string) (object T) {
	t.Helper()
	text, err := template(append(flags, "--show-only=templates/"+file)...)
	check(t, err)
	check(t, yaml.Unmarshal([]byte(text), &object))
	return object
}

type alert struct {
	Alert       string            `json:"alert"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

func alerts(t *testing.T, flags ...string) []alert {
	t.Helper()
	type prometheusRule struct {
		Spec struct{ Groups []struct{ Rules []alert } }
	}
	return render[prometheusRule](t, "prometheusrule.yaml",
		append(flags, "--set=metrics.prometheusRule.enabled=true")...).Spec.Groups[0].Rules
}

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

func renderDashboard(t *testing.T) (d dashboard) {
	t.Helper()
	configMap := render[struct{ Data map[string]string }](t, "dashboard.yaml", "--set=metrics.dashboard.enabled=true")
	if err := json.Unmarshal([]byte(configMap.Data["mcpadmit.json"]), &d); err != nil || len(d.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	return d
}
