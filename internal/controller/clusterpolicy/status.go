package clusterpolicy

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// observation is what one manager has seen of a policy.
type observation struct {
	shard  string
	counts v1alpha1.PolicyCounts
	now    time.Time

	isApprovalProtected bool
	admissionErr        error

	unusedExceptions []v1alpha1.UnusedException
}

// count goes by the stored statuses, so that a restart of the manager changes nothing.
func count(name string, backends []v1alpha1.MCPBackend) v1alpha1.PolicyCounts {
	var counts v1alpha1.PolicyCounts
	for i := range backends {
		for _, applied := range backends[i].Status.Policies {
			if applied.Name == name {
				counts.Backends++
				counts.ExcludedTools += applied.ExcludedTools
				counts.ExcludedContent += applied.ExcludedContent
			}
		}
	}
	return counts
}

const maxMessageBytes = 4096

func buildStatus(c *compiled, observed observation) v1alpha1.MCPPolicyStatus {
	status := *c.object.Status.DeepCopy()
	status.ObservedGeneration = c.object.Generation
	status.LastCompiled = c.LastCompiled()
	set := func(conditionType string, state metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: conditionType, Status: state, Reason: reason, Message: safetext.Line(message, maxMessageBytes),
			ObservedGeneration: c.object.Generation, LastTransitionTime: metav1.NewTime(observed.now).Rfc3339Copy(),
		})
	}

	if c.Err == nil {
		set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonCompiled,
			"The policy applies in "+string(c.Mode)+" mode.")
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
	} else {
		set(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonInvalidPolicy, invalidMessage(c.Cluster))
		set(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidPolicy, invalidMessage(c.Cluster))
	}

	switch {
	case !c.object.Spec.RequireApproval:
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionApprovalProtected)
	case observed.admissionErr != nil:
		set(v1alpha1.ConditionApprovalProtected, metav1.ConditionUnknown, v1alpha1.ReasonAdmissionUnreadable,
			"The manager cannot list ValidatingAdmissionPolicies: "+observed.admissionErr.Error())
	case observed.isApprovalProtected:
		set(v1alpha1.ConditionApprovalProtected, metav1.ConditionTrue, v1alpha1.ReasonApproveVerbRequired,
			"Only users with the RBAC verb approve on mcpbackends can approve tools.")
	default:
		set(v1alpha1.ConditionApprovalProtected, metav1.ConditionFalse, v1alpha1.ReasonEditorsCanApprove,
			"Whoever may edit an MCPBackend can approve its tools. Install the chart with approval.requireVerb=true.")
	}

	status.UnusedExceptions = observed.unusedExceptions
	if unused := status.UnusedExceptions; len(unused) > 0 {
		set(v1alpha1.ConditionUnusedExceptions, metav1.ConditionTrue, unused[0].Reason, describeUnused(unused))
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionUnusedExceptions)
	}

	status.NextExceptionExpiry = nil
	if next := policy.NextExpiry(c.object.Spec.Exceptions, observed.now); !next.IsZero() {
		status.NextExceptionExpiry = new(metav1.NewTime(next).Rfc3339Copy())
	}
	status.PolicyCounts, status.Shards = sumShards(status.Shards, observed)
	return status
}

func invalidMessage(c *policy.Cluster) string {
	return "The policy does not compile: " + strings.ReplaceAll(c.Err.Error(), "\n", "; ") + ". " + c.EffectOfError()
}

const shardRenewal, shardLifetime = 30 * time.Minute, 2 * time.Hour

// sumShards puts this manager's counts beside those of the others, and drops the entries of managers that are gone.
func sumShards(
	stored []v1alpha1.PolicyShard, observed observation,
) (sum v1alpha1.PolicyCounts, shards []v1alpha1.PolicyShard) {
	if observed.shard == "" {
		return observed.counts, nil
	}
	own := v1alpha1.PolicyShard{
		Name: observed.shard, PolicyCounts: observed.counts, RenewTime: metav1.NewTime(observed.now).Rfc3339Copy(),
	}
	for _, shard := range stored {
		age := observed.now.Sub(shard.RenewTime.Time)
		if shard.Name != own.Name && age < shardLifetime {
			shards = append(shards, shard)
		}
		if shard.Name == own.Name && shard.PolicyCounts == own.PolicyCounts && age < shardRenewal {
			own = shard
		}
	}
	if own.Backends > 0 {
		shards = append(shards, own)
	}
	slices.SortFunc(shards, func(a, b v1alpha1.PolicyShard) int { return strings.Compare(a.Name, b.Name) })
	for _, shard := range shards {
		sum.Backends += shard.Backends
		sum.ExcludedTools += shard.ExcludedTools
		sum.ExcludedContent += shard.ExcludedContent
	}
	return sum, shards
}
