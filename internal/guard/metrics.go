package guard

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// metrics have no label that holds text from a caller or a server.
type metrics struct {
	calls, lists, others         prometheus.Counter
	refusals                     *prometheus.CounterVec
	removedTools, replacedTools  prometheus.Counter
	filteredContent              *prometheus.CounterVec
	upstreamErrors               prometheus.Counter
	openStreams                  prometheus.Gauge
	catalogLoaded, admittedTools prometheus.Gauge
}

// newMetrics takes a registerer that may be nil.
func newMetrics(registerer prometheus.Registerer, isAudit bool) *metrics {
	factory := promauto.With(registerer)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: "mcpadmit_guard_" + name, Help: help}, labels)
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: "mcpadmit_guard_" + name, Help: help})
	}
	forwarded := counters("forwarded_total", "Requests that went to the server, by kind: call, list or other.", "kind")
	filtered := counters("filtered_tools_total",
		"Tools that were removed from a list, or whose definition was replaced. In an audit, those that would be.",
		"action")
	m := &metrics{
		calls: forwarded.WithLabelValues("call"), lists: forwarded.WithLabelValues("list"),
		others:       forwarded.WithLabelValues("other"),
		removedTools: filtered.WithLabelValues("removed"), replacedTools: filtered.WithLabelValues("replaced"),
		refusals: counters("refusals_total",
			"Requests that were refused. In an audit, those that would be.", "reason"),
		filteredContent: counters("filtered_content_total",
			"Content that was removed from a reply, or replaced. In an audit, what would be.", "kind", "action"),
		upstreamErrors: counters("upstream_errors_total", "Requests to which the server gave no usable reply.").
			WithLabelValues(),
		openStreams:   gauge("open_streams", "Event streams that are open."),
		catalogLoaded: gauge("catalog_loaded", "1 if a catalog is in force. Without one, every tool is denied."),
		admittedTools: gauge("admitted_tools", "Tools in the catalog."),
	}
	for _, r := range reasons {
		m.refusals.WithLabelValues(r.name) // so that a rate sees the first refusal
	}
	for _, kind := range wire.ContentKinds {
		m.filteredContent.WithLabelValues(kind.Name, "removed")
	}
	if audit := gauge("audit", "1 if the guard only audits, and refuses nothing."); isAudit {
		audit.Set(1)
	}
	return m
}

func (m *metrics) setCatalog(c *catalog.Catalog) {
	m.admittedTools.Set(float64(len(c.Index().Tools)))
	if c == nil {
		m.catalogLoaded.Set(0)
	} else {
		m.catalogLoaded.Set(1)
	}
}

func (m *metrics) countFiltered(kind *wire.Kind, isRemoved bool) {
	tools, action := m.replacedTools, "replaced"
	if isRemoved {
		tools, action = m.removedTools, "removed"
	}
	if kind == wire.Tool {
		tools.Inc()
		return
	}
	m.filteredContent.WithLabelValues(kind.Name, action).Inc()
}

func (m *metrics) countForwarded(r *request) {
	switch {
	case r.has(methodCall):
		m.calls.Inc()
	case r.has(methodList):
		m.lists.Inc()
	default:
		m.others.Inc()
	}
}
