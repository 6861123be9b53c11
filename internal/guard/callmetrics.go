package guard

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// callMetrics have only the names of admitted tools as labels, so that no caller can make up series.
type callMetrics struct {
	calls, failures *prometheus.CounterVec
	durations       *prometheus.HistogramVec
	// last is the last catalog that could be read.
	last *catalog.Catalog
}

func newCallMetrics(registerer prometheus.Registerer) *callMetrics {
	factory := promauto.With(registerer)
	labels := func(more ...string) []string { return append([]string{"backend_namespace", "backend"}, more...) }
	return &callMetrics{
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpadmit_guard_calls_total", Help: "Calls of admitted tools, by how they ended.",
		}, labels("tool", "outcome")),
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpadmit_guard_call_duration_seconds", Help: "The time until the server's answer to a call.",
			Buckets: []float64{0.01, 0.05, 0.25, 1, 2.5, 10, 30, 120},
		}, labels("tool")),
		failures: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpadmit_guard_call_rule_failures_total", Help: "Calls that have failed a call rule.",
		}, labels("rule", "action")),
	}
}

// setCatalog starts each rule at zero, so that a rate sees its first failure, and forgets the tools that are gone.
// It is not safe for concurrent use.
func (m *callMetrics) setCatalog(c *catalog.Catalog) {
	if c == nil {
		return
	}
	for _, tool := range m.last.Index().Tools {
		if !c.Admits(tool.Name) {
			m.calls.DeletePartialMatch(prometheus.Labels{"tool": tool.Name})
			m.durations.DeletePartialMatch(prometheus.Labels{"tool": tool.Name})
		}
	}
	m.last = c
	for _, rule := range c.Index().Calls {
		m.failuresOf(c, rule)
	}
}

func (c *loggedCall) count() {
	switch {
	case c.tool.calls == nil:
		return
	case c.outcome == outcomeOK:
		c.tool.okCalls.Inc()
	default:
		c.tool.calls.WithLabelValues(string(c.outcome)).Inc()
	}
	if c.outcome == outcomeOK || c.outcome == outcomeToolError || c.outcome == outcomeError {
		c.tool.durations().Observe(c.duration.Seconds())
	}
}

func (m *callMetrics) failuresOf(c *catalog.Catalog, rule catalog.CallRule) prometheus.Counter {
	action, backend := "Deny", c.Index().Backend
	if rule.Audit {
		action = "Audit"
	}
	return m.failures.WithLabelValues(backend.Namespace, backend.Name, rule.ID(), action)
}
