package metrics

import "github.com/prometheus/client_golang/prometheus"

// The label is that of the backend metrics, so that an alert takes the same route to a namespace's owners.
var undeclaredServices = prometheus.NewDesc("mcpadmit_undeclared_services",
	"Services that are marked as MCP servers, and that no MCPBackend names.", []string{"backend_namespace"}, nil)

// Undeclared is a Prometheus collector that counts Services by namespace at each scrape.
type Undeclared func() map[string]int

// Describe implements prometheus.Collector.
func (Undeclared) Describe(out chan<- *prometheus.Desc) { out <- undeclaredServices }

// Collect implements prometheus.Collector.
func (count Undeclared) Collect(out chan<- prometheus.Metric) {
	for namespace, services := range count() {
		out <- prometheus.MustNewConstMetric(undeclaredServices, prometheus.GaugeValue, float64(services), namespace)
	}
}
