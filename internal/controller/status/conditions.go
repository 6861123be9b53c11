package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

const (
	statusTrue    = metav1.ConditionTrue
	statusFalse   = metav1.ConditionFalse
	statusUnknown = metav1.ConditionUnknown

	maxConditionBytes = 4096
)

// state is a condition without its type.
type state struct {
	status          metav1.ConditionStatus
	reason, message string
}

func (b *builder) set(conditionType string, s state) {
	if old := b.condition(conditionType); old != nil && old.ObservedGeneration == 0 {
		old.Status = "" // the CRD's default, whose time is a placeholder
	}
	meta.SetStatusCondition(&b.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: s.status, Reason: s.reason, Message: safetext.Line(s.message, maxConditionBytes),
		ObservedGeneration: b.policy.Revision.Generation, LastTransitionTime: *stamp(b.now),
	})
}

func (b *builder) condition(conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(b.Status.Conditions, conditionType)
}

// setAbnormal sets Reconciling or Stalled, which kstatus wants absent unless True.
func (b *builder) setAbnormal(conditionType, reason, message string) {
	if reason == "" {
		meta.RemoveStatusCondition(&b.Status.Conditions, conditionType)
	} else {
		b.set(conditionType, state{statusTrue, reason, message})
	}
}

var suspended = state{statusUnknown, v1alpha1.ReasonSuspended, "spec.suspend is set, so the backend is not checked."}

// setCheckConditions leaves them as they are until a check of this generation has ended.
func (b *builder) setCheckConditions() {
	report, verdict := b.state.Report, b.state.Wanted.Catalog.Verdict.OnlyTools()
	setUnjudged := func(s state) {
		for _, conditionType := range []string{
			v1alpha1.ConditionToolsValid, v1alpha1.ConditionHeadersEnforced, v1alpha1.ConditionHiddenToolsGuarded,
			v1alpha1.ConditionReplicasAgree,
		} {
			b.set(conditionType, s)
		}
	}
	switch {
	case b.policy.Suspend:
		b.set(v1alpha1.ConditionReachable, suspended)
		setUnjudged(suspended)
	case report.Request.Revision != b.policy.Revision:
	case report.Failure != nil:
		b.set(v1alpha1.ConditionReachable, state{statusFalse, string(report.Failure.Reason), report.Failure.Message})
		setUnjudged(state{statusUnknown, v1alpha1.ReasonUnreachable, "The last listing failed."})
	default:
		b.set(v1alpha1.ConditionReachable, state{
			statusTrue, v1alpha1.ReasonListed,
			"The server lists its tools on protocol " + report.Server.ProtocolVersion + ".",
		})
		b.set(v1alpha1.ConditionToolsValid, toolsValid(verdict))
		b.set(v1alpha1.ConditionHeadersEnforced, headersEnforced(verdict.Tools, report))
		b.set(v1alpha1.ConditionHiddenToolsGuarded, hiddenToolsGuarded(verdict.Hidden, report))
		b.set(v1alpha1.ConditionReplicasAgree, replicasAgree(report.Agreement))
	}
}

// setExported reports the worst entry, with an Event if that fails in a new way.
func (b *builder) setExported(exports []v1alpha1.GatewayStatus) {
	b.Status.Gateways = exports
	if len(exports) == 0 {
		meta.RemoveStatusCondition(&b.Status.Conditions, v1alpha1.ConditionExported)
		return
	}
	worst := state{statusTrue, v1alpha1.ReasonExported, "Every gateway object allows the admitted tools."}
	for _, s := range exports {
		entry := state{statusFalse, s.Reason, gateway.RefIn(s).String() + ": " + s.Message}
		if s.Reason == v1alpha1.ReasonPending || s.Reason == v1alpha1.ReasonSettling {
			entry.status = statusUnknown
		}
		if s.Reason != v1alpha1.ReasonExported && worst.status != statusFalse {
			worst = entry
		}
	}
	was := b.condition(v1alpha1.ConditionExported)
	if worst.status == statusFalse && (was == nil || was.Reason != worst.reason) {
		b.Events = append(b.Events, Event{Warning: true, Reason: worst.reason, Note: worst.message})
	}
	b.set(v1alpha1.ConditionExported, worst)
}

// conditionNaming returns a condition that names the tools with a matching finding.
// The first such finding gives the reason.
func conditionNaming(
	status metav1.ConditionStatus, what string, tools []policy.Tool, matches func(rule.Finding) bool,
) (state, bool) {
	const shown = 5
	var first rule.Finding
	var names []string
	for _, tool := range tools {
		if i := slices.IndexFunc(tool.Findings, matches); i >= 0 {
			if names == nil {
				first = tool.Findings[i]
			}
			names = append(names, tool.Label())
		}
	}
	if len(names) == 0 {
		return state{}, false
	}
	list := strings.Join(names[:min(len(names), shown)], ", ")
	if len(names) > shown {
		list += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	detail := first.Message()
	if len(names) > 1 {
		detail = "For " + names[0] + ": " + detail
	}
	return state{status, first.Rule, fmt.Sprintf("%s: %s. %s", what, list, detail)}, true
}

func firedBy(rules ...*rule.Rule) func(rule.Finding) bool {
	return func(f rule.Finding) bool { return !f.Presumed && slices.Contains(rules, rule.Named(f.Rule)) }
}

func toolsValid(v policy.Verdict) state {
	excludesStatically := func(f rule.Finding) bool { return f.Kind() == rule.Static && f.Action == rule.Exclude }
	if s, found := conditionNaming(statusFalse,
		"These tools are excluded for a fault in their definition", v.Tools, excludesStatically); found {
		return s
	}
	return state{statusTrue, v1alpha1.ReasonAllValid, "No tool is excluded for a fault in its definition."}
}

// headersEnforced reports what probes showed, whatever the overrides.
func headersEnforced(tools []policy.Tool, report backend.Report) state {
	s, failed := conditionNaming(statusFalse, "These tools failed the header probes", tools,
		firedBy(rule.HeaderNotEnforced, rule.OrphanHeaderAccepted, rule.HonestHeaderRejected))
	if runs := suspectedRunsIn(report.Probe); len(runs) > 0 {
		mayHaveRun := state{statusUnknown, v1alpha1.ReasonProbeMayHaveRun, runs[0].Message + " " + resumeProbesAdvice}
		if len(runs) > 1 {
			mayHaveRun.message += " status.probe.quarantined lists the other tools."
		}
		mayHaveRun.message += expiryNote(report.Renewal)
		if failed {
			mayHaveRun.status, mayHaveRun.message = statusFalse, mayHaveRun.message+" "+s.message
		}
		return mayHaveRun
	}
	if failed {
		return s
	}
	if s, found := conditionNaming(statusUnknown,
		"The headers of these tools are unverified", tools, firedBy(rule.HeaderUnverified)); found {
		return s
	}
	if s, found := outdatedEvidence(report.Renewal); found {
		return s
	}
	if slices.ContainsFunc(tools, func(tool policy.Tool) bool { return len(tool.Enforcement) > 0 }) {
		return state{statusTrue, v1alpha1.ReasonAllEnforced, "The server enforces every declared header."}
	}
	return state{
		statusTrue, v1alpha1.ReasonNoHeadersDeclared,
		"There is nothing to probe: no tool declares a header, apart from any that are already excluded.",
	}
}

func expiryNote(renewal evidence.Renewal) string {
	if renewal.Failing == "" {
		return ""
	}
	return " Earlier probe results start to expire at " + renewal.ExpiresAt.UTC().Format(time.RFC3339) +
		", and their tools then become unverified."
}

func outdatedEvidence(renewal evidence.Renewal) (state, bool) {
	if renewal.Failing != "" {
		return state{
			statusUnknown, v1alpha1.ReasonProbesOverdue,
			"The tools cannot be probed again, because " + renewal.Failing + "." + expiryNote(renewal),
		}, true
	}
	return state{
		statusUnknown, v1alpha1.ReasonProbing,
		"The server has changed, so its tools are being probed again. Until then, the earlier results apply.",
	}, renewal.Borrowed
}

func hiddenToolsGuarded(hidden []policy.Tool, report backend.Report) state {
	if cause := report.ReferenceFailure; cause != nil {
		return state{
			statusUnknown, v1alpha1.ReasonReferenceAuthFailed,
			fmt.Sprintf("Listing as hiddenTools.referenceAuth failed (%s). %s", cause.Reason, cause.Message),
		}
	}
	if len(hidden) == 0 {
		return state{
			statusUnknown, v1alpha1.ReasonNoHiddenTools,
			"No hidden tool with headers is known. " +
				"If the server hides tools from its list, name them in spec.hiddenTools.",
		}
	}
	if s, found := conditionNaming(statusFalse, "These hidden tools failed the header probes", hidden,
		firedBy(rule.HiddenToolUnchecked, rule.OrphanHeaderAccepted)); found {
		return s
	}
	unproven := slices.DeleteFunc(slices.Clone(hidden), func(tool policy.Tool) bool {
		return tool.WorstEnforcement() == catalog.Enforced
	})
	if s, found := conditionNaming(statusUnknown,
		"The headers of these hidden tools are unverified", unproven, hindersProbe); found {
		return s
	}
	if s, found := outdatedEvidence(report.Renewal); found {
		return s
	}
	return state{statusTrue, v1alpha1.ReasonAllEnforced, "The server enforces the headers of every known hidden tool."}
}

// hindersProbe matches the findings that leave a hidden tool unverified.
func hindersProbe(f rule.Finding) bool {
	r := rule.Named(f.Rule)
	return r == rule.HeaderUnverified || r == rule.HonestHeaderRejected || r != nil && r.Locked
}
