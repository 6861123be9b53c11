package cli

import (
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

func styleOf(gateway v1alpha1.VerificationStatus) report.Style {
	switch {
	case gateway.HasFailed():
		return report.Red
	case gateway.Reason == v1alpha1.ReasonVerified:
		return report.Green
	}
	return report.Yellow
}

// explainGateways says what each gateway of spec.verify served when it was last listed.
func (s *snapshot) explainGateways(p *report.Printer) {
	for _, gateway := range s.backend.Status.Verify {
		p.Line(report.Plain, "")
		p.Line(styleOf(gateway), "Gateway %s (%s)", gateway.Endpoint(), gateway.Reason)
		p.Line(report.Plain, "  %s", gateway.Message)
		served := gateway.Served
		if served == nil {
			continue
		}
		p.Line(report.Plain, "  It serves %d of %s, and %s.", served.Admitted, report.Count(served.Admitted+
			served.Missing, "admitted tool"), report.Count(served.Excluded, "excluded tool"))
		if served.Excluded > 0 {
			p.Line(report.Plain, "  Served, and not admitted: %s", strings.Join(served.ExcludedNames, ", "))
		}
		if served.Missing > 0 {
			p.Line(report.Plain, "  Admitted, and not served: %s", strings.Join(served.MissingNames, ", "))
		}
	}
}

// explainServing says which gateways serve one tool.
func (s *snapshot) explainServing(p *report.Printer, tool *policy.Tool) {
	for _, gateway := range s.backend.Status.Verify {
		if tool.Guarded() {
			break // a gateway may serve it or not
		}
		if gateway.Served == nil {
			p.Line(report.Yellow, "  Gateway %s has not been listed (%s).", gateway.Endpoint(), gateway.Reason)
			continue
		}
		differing, total := gateway.Served.ExcludedNames, gateway.Served.Excluded
		if tool.Admitted {
			differing, total = gateway.Served.MissingNames, gateway.Served.Missing
		}
		switch differs := slices.Contains(differing, tool.Label()); {
		case !differs && int(total) > len(differing):
			p.Line(report.Yellow,
				"  Gateway %s differs from the catalog on more tools than the status can name.", gateway.Endpoint())
		case !differs && gateway.Served.Admitted == 0:
			p.Line(report.Yellow, "  Gateway %s serves no admitted tool, so it may have this one under another prefix.",
				gateway.Endpoint())
		case differs && tool.Admitted:
			p.Line(report.Red, "  Gateway %s does not serve it, although it is admitted.", gateway.Endpoint())
		case differs:
			p.Line(report.Red, "  Gateway %s serves it, although it is not admitted.", gateway.Endpoint())
		case tool.Admitted:
			p.Line(report.Plain, "  Gateway %s serves it.", gateway.Endpoint())
		case gateway.Reason == v1alpha1.ReasonNameShared:
			p.Line(report.Yellow, "  Gateway %s: %s", gateway.Endpoint(), gateway.Message)
		default:
			p.Line(report.Plain, "  Gateway %s does not serve it.", gateway.Endpoint())
		}
	}
}
