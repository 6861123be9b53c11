package verify

import (
	"fmt"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

const maxMessageBytes = 1024

// aboutGateway points the advice of a listing's failure at the gateway's entry.
// Following it on the backend would send the gateway's token there.
var aboutGateway = strings.NewReplacer("spec.auth (CLI: --token-env or --header)",
	"the auth of its entry in spec.verify", "The server ", "It ")

func (g *gateway) describe(status *v1alpha1.VerificationStatus, lastReason string, s backend.State, p *policy.Policy) {
	switch {
	case g.failure != nil:
		status.Reason, status.Message = string(g.failure.Reason),
			"The gateway cannot be listed. "+aboutGateway.Replace(g.failure.Message)
	case g.served == nil:
		status.Reason, status.Message = v1alpha1.ReasonPending, "The gateway has not been listed yet."
	default:
		verdict := s.Wanted.Catalog.Verdict
		status.Served = g.count(verdict)
		status.Reason, status.Message = g.judge(verdict.Counts(), status.Served, p)
	}
	if status.Reason == v1alpha1.ReasonVerified && lastReason != v1alpha1.ReasonVerified && !g.isCurrent {
		status.Reason, status.Message = v1alpha1.ReasonPending, "The gateway has not been listed since the last change."
	}
	status.Message = safetext.Line(status.Message, maxMessageBytes)
}

// count includes the differences that are still remembered, so that replicas that differ do not rewrite
// the status in turns.
func (g *gateway) count(verdict policy.Verdict) *v1alpha1.ServedTools {
	served, isCounted := &v1alpha1.ServedTools{}, map[difference]bool{}
	for d, differs := range g.eachTool(verdict) {
		_, isRemembered := g.differences[d]
		if !differs && !isRemembered || isCounted[d] {
			continue
		}
		isCounted[d] = true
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

func (g *gateway) judge(
	counts v1alpha1.ToolCounts, served *v1alpha1.ServedTools, p *policy.Policy,
) (reason, message string) {
	leaked, missing := g.lasting(true, p), g.lasting(false, p)
	switch {
	case len(leaked) > 0:
		return v1alpha1.ReasonExcludedToolServed, fmt.Sprintf(
			"The gateway serves tools that are not admitted: %s. "+
				"Check that it uses the export, or that it reaches the server through the guard.", enumerate(leaked))
	case len(missing) > 0 && served.Admitted == 0:
		return v1alpha1.ReasonAdmittedToolMissing,
			"The gateway serves none of the admitted tools. " +
				"Check toolPrefix, that the gateway routes to this server, and that this identity may see its tools."
	case len(missing) > 0:
		return v1alpha1.ReasonAdmittedToolMissing, fmt.Sprintf(
			"The gateway lacks admitted tools: %s. Check its own filters, and that this identity may see them.",
			enumerate(missing))
	case len(g.differences) > 0:
		return v1alpha1.ReasonCatchingUp,
			fmt.Sprintf("The gateway's list differs from the catalog. It has %s to follow a change.", grace(p))
	case served.Missing > 0:
		return v1alpha1.ReasonUnreachable, "The gateway lacks admitted tools, and the server itself cannot be listed."
	case len(g.unclearNames()) > 0:
		return v1alpha1.ReasonNameShared, fmt.Sprintf(
			"The gateway serves names of excluded tools, perhaps for another server: %s. "+
				"Have it put a prefix before each server's tools, or add it to spec.verify of that server's backend.",
			enumerate(g.unclearNames()))
	case counts.Excluded == 0:
		return v1alpha1.ReasonNothingExcluded,
			"The gateway serves every admitted tool. " +
				"The backend excludes none, so a gateway without any filter would look the same."
	case counts.Admitted == 0:
		return v1alpha1.ReasonNothingAdmitted,
			"The gateway serves none of the backend's tools. " +
				"The backend admits none, so a wrong url or toolPrefix would look the same."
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
