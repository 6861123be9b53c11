package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func describePolicy(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("mcpadmit_policy_"+name, help, []string{"policy", "mode"}, nil)
}

var (
	policyReady         = describePolicy("ready", "1 if the MCPPolicy compiles.")
	policyBackends      = describePolicy("backends", "This manager's backends that the policy governs.")
	policyExcludedTools = describePolicy("excluded_tools",
		"Tools of those backends that the policy excludes, or in Audit mode would exclude.")
	policyProtected = describePolicy("approval_protected",
		"For a policy that requires approval, 1 if approving needs the verb approve.")
	policyNextExpiry = describePolicy("next_exception_expiry_timestamp_seconds",
		"When the policy's next exception expires.")
)

// Policies is a Prometheus collector of the state of MCPPolicies.
type Policies struct {
	mutex  sync.Mutex
	series map[string][]prometheus.Metric
}

// NewPolicies returns an empty collector.
func NewPolicies() *Policies { return &Policies{series: map[string][]prometheus.Metric{}} }

// Set replaces a policy's series. counts are those of this manager alone, so that shards add up.
func (p *Policies) Set(object *v1alpha1.MCPPolicy, counts v1alpha1.PolicyCounts) {
	var series []prometheus.Metric
	gauge := func(desc *prometheus.Desc, value float64) {
		series = append(series,
			prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, object.Name, string(object.Spec.Mode)))
	}
	status := object.Status
	gauge(policyReady, one(meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)))
	gauge(policyBackends, float64(counts.Backends))
	gauge(policyExcludedTools, float64(counts.ExcludedTools))
	if object.Spec.RequireApproval {
		gauge(policyProtected, one(meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionApprovalProtected)))
	}
	if status.NextExceptionExpiry != nil {
		gauge(policyNextExpiry, float64(status.NextExceptionExpiry.Unix()))
	}

	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.series[object.Name] = series
}

// Forget ends a policy's series.
func (p *Policies) Forget(name string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.series, name)
}

// Describe implements prometheus.Collector.
func (*Policies) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		policyReady, policyBackends, policyExcludedTools, policyProtected, policyNextExpiry,
	} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (p *Policies) Collect(out chan<- prometheus.Metric) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, series := range p.series {
		for _, metric := range series {
			out <- metric
		}
	}
}
