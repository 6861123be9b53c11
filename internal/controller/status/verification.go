package status

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// setGatewayVerified reports the worst gateway, with an Event if that fails in a new way.
func (b *builder) setGatewayVerified(gateways []v1alpha1.VerificationStatus) {
	b.Status.Verify = gateways
	if len(gateways) == 0 {
		meta.RemoveStatusCondition(&b.Status.Conditions, v1alpha1.ConditionGatewayVerified)
		return
	}
	worst := slices.MaxFunc(gateways, func(a, b v1alpha1.VerificationStatus) int { return severity(a) - severity(b) })
	verified := state{statusUnknown, worst.Reason, "Gateway " + worst.Endpoint() + ": " + worst.Message}
	switch {
	case worst.Reason == v1alpha1.ReasonVerified:
		verified = state{statusTrue, worst.Reason, "Every gateway serves the admitted tools, and no excluded one."}
	case worst.HasFailed():
		verified.status = statusFalse
		if was := b.condition(v1alpha1.ConditionGatewayVerified); was == nil || was.Reason != worst.Reason {
			b.Events = append(b.Events, Event{Warning: true, Reason: worst.Reason, Note: verified.message})
		}
	}
	b.set(v1alpha1.ConditionGatewayVerified, verified)
}

// severity is 2 for a gateway that cannot be listed, or is catching up.
func severity(gateway v1alpha1.VerificationStatus) int {
	switch gateway.Reason {
	case v1alpha1.ReasonVerified:
		return 0
	case v1alpha1.ReasonNothingExcluded, v1alpha1.ReasonNothingAdmitted, v1alpha1.ReasonNameShared:
		return 1
	case v1alpha1.ReasonAdmittedToolMissing:
		return 3
	case v1alpha1.ReasonExcludedToolServed:
		return 4
	}
	return 2
}
