package backend

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// endpointOf returns what is known of a list: what its cohort's ledger shows, and what its pods have yet to pass.
// A mere suspicion keeps a tool out, but does not take away one that isAdmitted.
func (d *decision) endpointOf(l *list, cohort string, isAdmitted func(rule.Item) bool) policy.Endpoint {
	ledger := d.cohorts[cohort].ledger
	endpoint, pods := l.Facts(ledger), d.blamedPods(cohort, d.policy, d.now)
	if len(pods) == 0 {
		return endpoint
	}
	results := ledger.Results()
	for i, tool := range endpoint.Tools {
		item := tool.Item()
		if _, isFailing := results.Failed[item]; isFailing || !results.Probeable.Has(item) || len(tool.Headers) == 0 {
			continue
		}
		blamed := slices.IndexFunc(pods, func(r *replica) bool { return r.blame.failed.Has(item) && r.counts() })
		if blamed < 0 && !isAdmitted(item) {
			blamed = slices.IndexFunc(pods, func(r *replica) bool { return len(r.blame.suspected[item]) > 0 })
		}
		if blamed >= 0 {
			endpoint.Tools[i] = withBlame(tool, pods[blamed])
		}
	}
	return endpoint
}

func withBlame(tool policy.Tool, pod *replica) policy.Tool {
	enforcement := catalog.Unverified
	for _, name := range pod.blame.suspected[tool.Item()] {
		broken := rule.Named(name)
		finding := broken.At(tool.Headers[0].Pointer(),
			"A probe found this on a pod of the revision, and pod %s has not passed one since.", pod.pod.Name)
		tool.Tool = *tool.With(finding)
		if broken == rule.HeaderNotEnforced || broken == rule.OrphanHeaderAccepted {
			enforcement = catalog.NotEnforced
		}
	}
	tool.Enforcement = slices.Repeat([]catalog.Enforcement{enforcement}, len(tool.Headers))
	return tool
}
