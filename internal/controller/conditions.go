package controller

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

const (
	holds   = metav1.ConditionTrue
	fails   = metav1.ConditionFalse
	unknown = metav1.ConditionUnknown

	maxConditionBytes = 4096
)

// state is a condition without its type.
type state struct {
	status          metav1.ConditionStatus
	reason, message string
}

// conditions edits those of one status, for one generation.
type conditions struct {
	list       *[]metav1.Condition
	generation int64
}

func conditionsOf(backend *v1alpha1.MCPBackend, status *v1alpha1.MCPBackendStatus) conditions {
	return conditions{list: &status.Conditions, generation: backend.Generation}
}

func (c conditions) set(conditionType string, s state) {
	if old := meta.FindStatusCondition(*c.list, conditionType); old != nil && old.ObservedGeneration == 0 {
		old.Status = "" // the CRD's default, whose time is a placeholder
	}
	meta.SetStatusCondition(c.list, metav1.Condition{
		Type: conditionType, Status: s.status, Reason: s.reason, Message: safetext.Line(s.message, maxConditionBytes),
		ObservedGeneration: c.generation, LastTransitionTime: metav1.Now().Rfc3339Copy(),
	})
}

// setAbnormal sets Reconciling or Stalled, which kstatus wants absent unless True.
func (c conditions) setAbnormal(conditionType, reason, message string) {
	if reason == "" {
		meta.RemoveStatusCondition(c.list, conditionType)
	} else {
		c.set(conditionType, state{holds, reason, message})
	}
}

func (c conditions) setUnjudged(s state) {
	for _, conditionType := range []string{v1alpha1.ConditionToolsValid, v1alpha1.ConditionHeadersEnforced, v1alpha1.ConditionHiddenToolsGuarded} {
		c.set(conditionType, s)
	}
}

func (c conditions) setUnreachable(cause *failure.Error) {
	c.set(v1alpha1.ConditionReachable, state{fails, string(cause.Reason), cause.Message})
	c.setUnjudged(state{unknown, v1alpha1.ReasonUnreachable, "The last listing failed."})
}

var suspended = state{unknown, v1alpha1.ReasonSuspended, "spec.suspend is set, so the backend is not checked."}

func (c conditions) setSuspended() {
	c.set(v1alpha1.ConditionReachable, suspended)
	c.setUnjudged(suspended)
}

func (c conditions) setChecked(result *check.Result) {
	c.set(v1alpha1.ConditionReachable, state{holds, v1alpha1.ReasonListed, "The server lists its tools on protocol " + result.Server.ProtocolVersion + "."})
	c.set(v1alpha1.ConditionToolsValid, toolsValid(result.Verdict))
	c.set(v1alpha1.ConditionHeadersEnforced, headersEnforced(result))
	c.set(v1alpha1.ConditionHiddenToolsGuarded, hiddenToolsGuarded(result))
}

// blame describes the tools that have a matching finding, with the first such finding as the reason.
func blame(status metav1.ConditionStatus, what string, tools []policy.Tool, matches func(rule.Finding) bool) (state, bool) {
	const shown = 5
	var first rule.Finding
	var names []string
	for _, tool := range tools {
		if i := slices.IndexFunc(tool.Findings, matches); i >= 0 {
			if names = append(names, tool.Label()); len(names) == 1 {
				first = tool.Findings[i]
			}
		}
	}
	if len(names) == 0 {
		return state{}, false
	}
	list := strings.Join(names[:min(len(names), shown)], ", ")
	if len(names) > shown {
		list += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return state{status, first.Rule, fmt.Sprintf("%s: %s. Of %s: %s", what, list, names[0], first.Message())}, true
}

func firedBy(rules ...*rule.Rule) func(rule.Finding) bool {
	return func(f rule.Finding) bool { return slices.Contains(rules, rule.Named(f.Rule)) }
}

func toolsValid(v policy.Verdict) state {
	excludesStatically := func(f rule.Finding) bool { return f.Kind() == rule.Static && f.Action == rule.Exclude }
	if s, found := blame(fails, "Excluded by static rules", v.Tools, excludesStatically); found {
		return s
	}
	return state{holds, v1alpha1.ReasonAllValid, "No static rule excluded a tool."}
}

// headersEnforced reports what probes showed, whatever the overrides.
func headersEnforced(result *check.Result) state {
	tools := result.Verdict.Tools
	s, failed := blame(fails, "Not enforced", tools, firedBy(rule.HeaderNotEnforced, rule.OrphanHeaderAccepted, rule.HonestHeaderRejected))
	if halt := result.Probe.Status.Halt; halt != nil {
		halted := state{unknown, v1alpha1.ReasonProbeMayHaveRun, haltNotice(halt).note}
		if failed {
			halted.status, halted.message = fails, halted.message+" "+s.message
		}
		return halted
	}
	if failed {
		return s
	}
	if s, found := blame(unknown, "Unverified", tools, firedBy(rule.HeaderUnverified)); found {
		return s
	}
	if result.Probe.Overdue {
		return state{unknown, v1alpha1.ReasonProbesOverdue, "Probes have failed for over an hour, so tools keep verdicts that are out of date. Check how the server answers tools/call."}
	}
	if slices.ContainsFunc(tools, func(tool policy.Tool) bool { return len(tool.Enforcement) > 0 }) {
		return state{holds, v1alpha1.ReasonAllEnforced, "The server enforces every declared header."}
	}
	return state{holds, v1alpha1.ReasonNoHeadersDeclared, "No tool that passes the static rules and the policy declares a header."}
}

func hiddenToolsGuarded(result *check.Result) state {
	hidden := result.Verdict.Hidden
	if cause := result.ReferenceFailure; cause != nil {
		return state{unknown, v1alpha1.ReasonReferenceAuthFailed, fmt.Sprintf("Listing as hiddenTools.referenceAuth failed (%s). %s", cause.Reason, cause.Message)}
	}
	if len(hidden) == 0 {
		return state{unknown, v1alpha1.ReasonNoHiddenTools, "No hidden tool with headers is known. Name them in spec.hiddenTools."}
	}
	if s, found := blame(fails, "Unguarded", hidden, firedBy(rule.HiddenToolUnchecked, rule.OrphanHeaderAccepted)); found {
		return s
	}
	unproven := slices.DeleteFunc(slices.Clone(hidden), func(tool policy.Tool) bool { return tool.WorstEnforcement() == catalog.Enforced })
	if s, found := blame(unknown, "Unverified", unproven, hindersProbe); found {
		return s
	}
	return state{holds, v1alpha1.ReasonAllEnforced, "The server enforces the headers of every known hidden tool."}
}

// hindersProbe matches the findings that leave a hidden tool unverified.
func hindersProbe(f rule.Finding) bool {
	r := rule.Named(f.Rule)
	return r == rule.HeaderUnverified || r == rule.HonestHeaderRejected || r != nil && r.Locked
}
