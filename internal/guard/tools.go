package guard

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpadmit/mcpadmit/internal/admission/callrule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// calledTool is what all calls of one tool have in common under one catalog.
type calledTool struct {
	// logFields name it in the call log.
	logFields []byte

	// The rest is zero unless it is admitted.
	rules     *callrule.Rules
	calls     *prometheus.CounterVec
	okCalls   prometheus.Counter
	durations func() prometheus.Observer
}

func admittedTools(c *catalog.Catalog, metrics *callMetrics) map[string]*calledTool {
	index, tools := c.Index(), map[string]*calledTool{}
	for _, tool := range index.Tools {
		definition, _ := c.Definition(tool.Name)
		labels := prometheus.Labels{
			"backend_namespace": index.Backend.Namespace, "backend": index.Backend.Name, "tool": tool.Name,
		}
		calls := metrics.calls.MustCurryWith(labels)
		tools[tool.Name] = &calledTool{
			logFields: logFieldsOf(index.Backend, tool.Name, tool.Digest),
			rules:     callrule.For(index.Calls, tool.Name, definition),
			calls:     calls,
			// It starts at zero, so that a rate sees the first call. A histogram has too many series for that.
			okCalls:   calls.WithLabelValues(string(outcomeOK)),
			durations: sync.OnceValue(func() prometheus.Observer { return metrics.durations.With(labels) }),
		}
	}
	return tools
}

func (d *decisions) tool(name string) *calledTool {
	if admitted := d.tools[name]; admitted != nil {
		return admitted
	}
	return &calledTool{logFields: logFieldsOf(d.catalog.Index().Backend, name, "")}
}
