// Package metrics exports the state of the fleet. No label holds text from a backend.
package metrics

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// Backend is what is exported about one backend.
type Backend struct {
	Ready     bool
	Reason    string
	Suspended bool
	// LastSuccess is exact, unlike the time in the status. It is zero before the first.
	LastSuccess time.Time
	Counts      v1alpha1.ToolCounts
	Content     v1alpha1.ToolCounts
	// Exclusions counts the excluded tools by their main rule.
	Exclusions map[string]int
	Exports    []v1alpha1.GatewayStatus
	Halted     bool
	GatedPods  int
	// Verification is the reason of the condition GatewayVerified, or empty without spec.verify.
	Verification string
	// GuardReason is that of the condition GuardReady, or empty unless the operator runs a guard.
	GuardReason string
	GuardReady  bool
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("mcpadmit_"+name, help, append([]string{"backend_namespace", "backend"}, labels...), nil)
}

var (
	ready = describe("backend_ready",
		"1 if the Ready condition is True and the backend is not suspended.", "reason")
	suspended   = describe("backend_suspended", "1 if spec.suspend is set.")
	lastSuccess = describe("backend_last_success_timestamp_seconds", "When a listing last succeeded.")
	halted      = describe("backend_probes_halted",
		"1 if probing has stopped, for all tools or for some, because one may have run.")
	gatedPods = describe("backend_gated_pods", "Pods that the readiness gate holds back.")
	tools     = describe("backend_tools",
		"Listed tools by verdict. Warned tools are also included in admitted, "+
			"pinned ones in guarded, and held ones in excluded.", "verdict")
	content = describe("backend_content",
		"Listed content by verdict, for a server that has some. Held content is also included in excluded.", "verdict")
	exclusions = describe("backend_exclusions", "Excluded tools by their main rule.", "rule")
	verified   = describe("backend_gateway_verified", "1 if the GatewayVerified condition is True.", "reason")
	guardReady = describe("backend_guard_ready", "1 if the GuardReady condition is True.", "reason")
	export     = describe("backend_export_synced",
		"1 if a gateway's object equals the catalog.", "kind", "object_namespace", "object", "reason")
)

// Fleet is a Prometheus collector. The series of a backend end when it is forgotten.
type Fleet struct {
	phases         *prometheus.HistogramVec
	checks, probes *prometheus.CounterVec

	mutex    sync.Mutex
	backends map[types.NamespacedName]Backend
}

// NewFleet returns an empty collector.
func NewFleet() *Fleet {
	return &Fleet{
		backends: map[types.NamespacedName]Backend{},
		phases: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "mcpadmit_check_phase_duration_seconds",
			Help:    "Time by phase of a check: queue, list, rules, probe, verify and publish.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"phase"}),
		checks: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpadmit_checks_total", Help: "Checks by the reason of their Reachable condition.",
		}, []string{"reason"}),
		probes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpadmit_probes_total", Help: "Probes of tools by outcome.",
		}, []string{"outcome"}),
	}
}

// ObservePhase records the time of one phase.
func (f *Fleet) ObservePhase(phase string, took time.Duration) {
	f.phases.WithLabelValues(phase).Observe(took.Seconds())
}

// CountCheck records one listing.
func (f *Fleet) CountCheck(reason string) {
	f.checks.WithLabelValues(reason).Inc()
}

// CountProbes records the probes of tools, by outcome.
func (f *Fleet) CountProbes(probes map[string]int) {
	for outcome, count := range probes {
		f.probes.WithLabelValues(outcome).Add(float64(count))
	}
}

// Set replaces a backend's series.
func (f *Fleet) Set(key types.NamespacedName, backend Backend) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.backends[key] = backend
}

// Forget ends a backend's series.
func (f *Fleet) Forget(key types.NamespacedName) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	delete(f.backends, key)
}

// Describe implements prometheus.Collector.
func (f *Fleet) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		ready, suspended, lastSuccess, halted, gatedPods, tools, content, exclusions, verified, guardReady, export,
	} {
		out <- desc
	}
	for _, vector := range []prometheus.Collector{f.phases, f.checks, f.probes} {
		vector.Describe(out)
	}
}

// Collect implements prometheus.Collector.
func (f *Fleet) Collect(out chan<- prometheus.Metric) {
	for _, vector := range []prometheus.Collector{f.phases, f.checks, f.probes} {
		vector.Collect(out)
	}
	f.mutex.Lock()
	backends := maps.Clone(f.backends)
	f.mutex.Unlock()

	for key, b := range backends {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			labels = append([]string{key.Namespace, key.Name}, labels...)
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		}
		gauge(ready, one(b.Ready), b.Reason)
		gauge(suspended, one(b.Suspended))
		gauge(halted, one(b.Halted))
		gauge(gatedPods, float64(b.GatedPods))
		if b.Verification != "" {
			gauge(verified, one(b.Verification == v1alpha1.ReasonVerified), b.Verification)
		}
		if b.GuardReason != "" {
			gauge(guardReady, one(b.GuardReady), b.GuardReason)
		}
		if !b.LastSuccess.IsZero() {
			gauge(lastSuccess, float64(b.LastSuccess.Unix()))
		}
		gauge(tools, float64(b.Counts.Admitted), "admitted")
		gauge(tools, float64(b.Counts.Guarded), "guarded")
		gauge(tools, float64(b.Counts.Pinned), "pinned")
		gauge(tools, float64(b.Counts.Excluded), "excluded")
		gauge(tools, float64(b.Counts.Held), "held")
		gauge(tools, float64(b.Counts.Warned), "warned")
		if b.Content.Listed > 0 {
			gauge(content, float64(b.Content.Admitted), "admitted")
			gauge(content, float64(b.Content.Pinned), "pinned")
			gauge(content, float64(b.Content.Excluded), "excluded")
			gauge(content, float64(b.Content.Held), "held")
		}
		for rule, count := range b.Exclusions {
			gauge(exclusions, float64(count), rule)
		}
		// A spec can name an object twice, and one duplicate series would fail the scrape of the whole fleet.
		seen := map[[3]string]bool{}
		for _, e := range b.Exports {
			object := [3]string{e.Kind, e.Namespace, e.Name}
			if !seen[object] {
				gauge(export, one(e.Reason == v1alpha1.ReasonExported), e.Kind, e.Namespace, e.Name, e.Reason)
			}
			seen[object] = true
		}
	}
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
