package monitoring

import (
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/guard"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/disguise"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// exported returns one series of each metric of a collector that has seen everything, by name, as its labels.
func exported(t *testing.T) map[string]map[string]string {
	t.Helper()
	fleet := metrics.NewFleet()
	fleet.ObservePhase("list", time.Second)
	fleet.CountCheck(v1alpha1.ReasonListed)
	fleet.CountProbes(map[string]int{"enforced": 1})
	fleet.Set(types.NamespacedName{Namespace: "shop", Name: "orders"}, metrics.Backend{
		Reason: "Timeout", GuardReason: v1alpha1.ReasonGuardServing,
		Verification: v1alpha1.ReasonVerified, LastSuccess: time.Unix(1, 0),
		Content:    v1alpha1.ToolCounts{Listed: 1, Admitted: 1},
		Exclusions: map[string]int{rule.NotApproved.Name: 1},
		Exports: []v1alpha1.GatewayStatus{
			{Kind: "MCPToolConfig", Namespace: "shop", Name: "orders", Reason: v1alpha1.ReasonCRDMissing},
		},
	})
	policies := metrics.NewPolicies()
	policies.Set(&v1alpha1.MCPPolicy{
		Spec:   v1alpha1.MCPPolicySpec{RequireApproval: true},
		Status: v1alpha1.MCPPolicyStatus{NextExceptionExpiry: new(metav1.Now())},
	}, v1alpha1.PolicyCounts{})
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(fleet, policies,
		metrics.Undeclared(func() map[string]int { return map[string]int{"shop": 1} }))
	families, err := registry.Gather()
	check(t, err)
	families = append(families, callMetrics(t)...)

	series := map[string]map[string]string{}
	for _, family := range families {
		name, first, labels := family.GetName(), family.GetMetric()[0], map[string]string{}
		for _, label := range first.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if first.GetHistogram() != nil {
			name, labels["le"] = name+"_bucket", "+Inf"
		}
		series[name] = labels
	}
	return series
}

// callMetrics returns what a guard exports of one call.
func callMetrics(t *testing.T) []*dto.MetricFamily {
	server := mcptest.Serve(mcptest.NewSDK("s", disguise.Tool).Stateless())
	defer server.Stop()
	registry := prometheus.NewPedanticRegistry()
	g := guard.New(guard.Options{
		Upstream: server.Endpoint(), Network: egress.SystemNetwork(), MaxBodyBytes: 1 << 20, MemoryBytes: 8 << 20,
		Log: slog.New(slog.DiscardHandler), Metrics: registry,
	})
	g.SetCatalog(catalogtest.WithRules(disguise.Rule).Catalog(disguise.Tool))
	call := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(disguise.Call(1, "{}")))
	call.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	g.ServeHTTP(httptest.NewRecorder(), call)
	families, err := registry.Gather()
	check(t, err)
	return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
		return !strings.HasPrefix(family.GetName(), "mcpadmit_guard_call")
	})
}

var (
	selectors  = regexp.MustCompile(`(mcpadmit_\w+)(\{[^}]*\})?`)
	matchers   = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"`)
	references = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)|\$labels\.(\w+)|\{\{(\w+)\}\}|^label_values\(.*, (\w+)\)$`)
)

// unknownNames returns the metrics and labels that a query, or the text shown with it, names in vain.
func unknownNames(series map[string]map[string]string, text string) (unknown []string) {
	for _, selector := range selectors.FindAllStringSubmatch(text, -1) {
		if series[selector[1]] == nil {
			unknown = append(unknown, selector[1])
			continue
		}
		var used []string
		for _, match := range slices.Concat(matchers.FindAllStringSubmatch(selector[2], -1),
			references.FindAllStringSubmatch(text, -1)) {
			used = append(used, strings.Split(strings.Join(match[1:], ""), ", ")...)
		}
		for _, label := range used {
			// Prometheus adds job and namespace.
			if _, has := series[selector[1]][label]; !has && label != "job" && label != "namespace" {
				unknown = append(unknown, label)
			}
		}
	}
	return unknown
}

func TestQueriesNameOnlyWhatIsExported(t *testing.T) {
	series := exported(t)
	misspelt := `sum by (a) (mcpadmit_checks_total{b="1"}) + mcpadmit_c {{d}} {{ $labels.e }}`
	if got := unknownNames(series, misspelt); !slices.Equal(got, []string{"b", "a", "d", "e", "mcpadmit_c"}) {
		t.Fatalf("the search for unknown names found %v", got)
	}

	var texts []string
	for _, a := range alerts(t) {
		texts = append(texts, a.Expr+" "+strings.Join(slices.Collect(maps.Values(a.Annotations)), " "))
	}
	d := renderDashboard(t)
	for _, variable := range d.Templating.List {
		texts = append(texts, variable.Query)
	}
	for _, panel := range d.Panels {
		for _, target := range panel.Targets {
			texts = append(texts, target.Expr+" "+target.LegendFormat)
		}
	}
	for _, text := range texts {
		if unknown := unknownNames(series, text); len(unknown) > 0 {
			t.Errorf("%v not exported, in %s", unknown, text)
		}
	}
}

func TestFaultAlertLeavesOutExactlyThePolicyRules(t *testing.T) {
	all := alerts(t)
	faulty := all[slices.IndexFunc(all, func(a alert) bool { return a.Alert == "MCPAdmitToolsFaulty" })]
	_, rest, _ := strings.Cut(faulty.Expr, `rule!~"`)
	names, _, _ := strings.Cut(rest, `"`)
	for _, r := range rule.All {
		if leftOut := slices.Contains(strings.Split(names, "|"), r.Name); leftOut != (r.Kind == rule.Policy) {
			t.Errorf("%s is a %s rule, and the alert leaves out %s", r.Name, r.Kind, names)
		}
	}
}

func TestDocsListEveryMetricAndAlert(t *testing.T) {
	page, err := os.ReadFile("../../docs/monitoring.md")
	check(t, err)
	names := slices.Collect(maps.Keys(exported(t)))
	for _, a := range alerts(t) {
		names = append(names, a.Alert)
	}
	for _, name := range names {
		if !strings.Contains(string(page), "| `"+strings.TrimSuffix(name, "_bucket")+"` |") {
			t.Errorf("docs/monitoring.md has no row for %s", name)
		}
	}
}
