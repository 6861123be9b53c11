package verify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/backend"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// difference is one tool on which a gateway and the catalog disagree.
type difference struct {
	label string
	// isServed holds for a tool that is served and not admitted. Otherwise it is admitted and not served.
	isServed bool
}

// compare returns the differences in the order of the catalog. A name that the backend does not have may be another backend's, and is none.
func (g *gateway) compare(verdict policy.Verdict) (differences []difference) {
	for _, tool := range slices.Concat(verdict.Tools, verdict.Hidden) {
		if isServed := g.served[tool.Name]; isServed != tool.Admitted {
			differences = append(differences, difference{tool.Label(), isServed})
		}
	}
	return slices.Compact(differences)
}

// differences does not blame the gateway for lacking the tools of a server that is down.
func (g *gateway) differences(s backend.State) []difference {
	return slices.DeleteFunc(g.compare(s.Wanted.Catalog.Verdict), func(d difference) bool { return !d.isServed && s.Report.Failure != nil })
}

// lastingDifferences returns those that a stored status has reported, as long past their grace.
func lastingDifferences(stored v1alpha1.VerificationStatus) map[difference]time.Time {
	if !stored.HasFailed() || stored.Served == nil {
		return nil
	}
	isServed, labels := true, stored.Served.ExcludedNames
	if stored.Reason == v1alpha1.ReasonAdmittedToolMissing {
		isServed, labels = false, stored.Served.MissingNames
	}
	since := map[difference]time.Time{}
	for _, label := range labels {
		since[difference{label, isServed}] = time.Unix(0, 0)
	}
	return since
}

// lasting returns the tools that a listing has shown to differ in one way for longer than the grace.
func (g *gateway) lasting(isServed bool, p *policy.Policy) (labels []string) {
	for d, since := range g.differsSince {
		if d.isServed == isServed && g.listedAt.Sub(since) >= grace(p) {
			labels = append(labels, d.label)
		}
	}
	slices.Sort(labels)
	return labels
}

const maxMessageBytes = 1024

func (g *gateway) describe(status *v1alpha1.VerificationStatus, s backend.State, p *policy.Policy) {
	switch {
	case g.failure != nil:
		status.Reason, status.Message = string(g.failure.Reason), "The gateway cannot be listed. "+g.failure.Message
	case g.served == nil:
		status.Reason, status.Message = v1alpha1.ReasonPending, "The gateway has not been listed yet."
	default:
		verdict := s.Wanted.Catalog.Verdict
		status.Served = count(verdict, g.compare(verdict))
		status.Reason, status.Message = g.judge(verdict.Counts(), status.Served, p)
	}
	status.Message = safetext.Line(status.Message, maxMessageBytes)
}

func count(verdict policy.Verdict, differences []difference) *v1alpha1.ServedTools {
	served := &v1alpha1.ServedTools{}
	for _, d := range differences {
		total, names := &served.Missing, &served.MissingNames
		if d.isServed {
			total, names = &served.Excluded, &served.ExcludedNames
		}
		*total++
		if len(*names) < v1alpha1.MaxStatusEntries {
			*names = append(*names, d.label)
		}
	}
	served.Admitted = verdict.Counts().Admitted - served.Missing
	return served
}

func (g *gateway) judge(counts v1alpha1.ToolCounts, served *v1alpha1.ServedTools, p *policy.Policy) (reason, message string) {
	leaked, missing := g.lasting(true, p), g.lasting(false, p)
	switch {
	case len(leaked) > 0:
		return v1alpha1.ReasonExcludedToolServed, fmt.Sprintf(
			"The gateway serves tools that are not admitted: %s. Check that it uses the export, or that it reaches the server through the guard.", enumerate(leaked))
	case len(missing) > 0 && served.Admitted == 0:
		return v1alpha1.ReasonAdmittedToolMissing, "The gateway serves none of the admitted tools. Check toolPrefix, that the gateway routes to this server, and that this identity may see its tools."
	case len(missing) > 0:
		return v1alpha1.ReasonAdmittedToolMissing, fmt.Sprintf(
			"The gateway lacks admitted tools: %s. Check its own filters, and that this identity may see them.", enumerate(missing))
	case len(g.differsSince) > 0:
		return v1alpha1.ReasonCatchingUp, fmt.Sprintf("The gateway's list differs from the catalog. It has %s to follow a change.", grace(p))
	case served.Missing > 0:
		return v1alpha1.ReasonUnreachable, "The gateway lacks admitted tools, and the server itself cannot be listed."
	case counts.Excluded == 0:
		return v1alpha1.ReasonNothingExcluded, "The gateway serves every admitted tool. No tool is excluded, so no filter was seen to work."
	}
	return v1alpha1.ReasonVerified, "The gateway serves every admitted tool, and no excluded one."
}

func enumerate(labels []string) string {
	const shown = 3
	if len(labels) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(labels[:shown], ", "), len(labels)-shown)
	}
	return strings.Join(labels, ", ")
}
