package cli

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// explanation is the output of why -o json, whatever is selected. Programs read it, so fields may only be added.
type explanation struct {
	Backends    []explainedBackend `json:"backends"`
	SharedNames []sharedName       `json:"sharedNames"`
}

type explainedBackend struct {
	Namespace string                        `json:"namespace"`
	Name      string                        `json:"name"`
	Ready     readyState                    `json:"ready"`
	Policies  []v1alpha1.AppliedPolicy      `json:"policies"`
	Warnings  []backendWarning              `json:"warnings"`
	Exports   []explainedExport             `json:"exports"`
	Verify    []v1alpha1.VerificationStatus `json:"verify"`
	// Findings are about the server as a whole.
	Findings []explainedFinding `json:"findings"`
	Tools    []explainedTool    `json:"tools"`
	Content  []explainedTool    `json:"content"`
	// Error says why the catalog could not be read. Findings and Tools are then empty.
	Error string `json:"error,omitempty"`
}

func (b *explainedBackend) key() string { return b.Namespace + "/" + b.Name }

type readyState struct {
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
}

// backendWarning is something that neither Ready nor the verdicts on tools show.
type backendWarning struct {
	Reason  string `json:"reason"`
	Policy  string `json:"policy,omitempty"`
	Message string `json:"message"`
}

type explainedExport struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Failed    bool   `json:"failed"`
	Reason    string `json:"reason"`
	Message   string `json:"message,omitempty"`
}

// The verdicts on a tool.
const (
	verdictAdmitted = "admitted"
	verdictGuarded  = "guarded"
	verdictExcluded = "excluded"
	verdictHeld     = "held"
	verdictWaiting  = "waiting"
	verdictGated    = "gated"
	verdictHidden   = "hidden"
	verdictRemoved  = "removed"
)

type explainedTool struct {
	Name    string `json:"name"`
	Verdict string `json:"verdict"`
	// Needs says what makes a guarded tool safe.
	Needs []catalog.Need `json:"needs,omitempty"`
	// Pod is the one that is held back, for a gated tool.
	Pod    string    `json:"pod,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	Digest string    `json:"digest,omitempty"`
	// PinnedTo is the digest of the approved definition that the guard serves in its place.
	PinnedTo string             `json:"pinnedTo,omitempty"`
	Headers  []catalog.Header   `json:"headers,omitempty"`
	Findings []explainedFinding `json:"findings"`

	// label is the name as it is printed.
	label string
}

type explainedFinding struct {
	Rule    string      `json:"rule"`
	Action  rule.Action `json:"action"`
	Policy  string      `json:"policy,omitempty"`
	Pointer string      `json:"pointer"`
	Message string      `json:"message"`

	// problem is the message without its policy and its fix.
	problem string
}

// sharedName is a tool's name that several backends admit.
type sharedName struct {
	Name     string   `json:"name"`
	Backends []string `json:"backends"`
}

func explainFleet(members []fleetMember) explanation {
	var e explanation
	admittedBy := map[string][]string{}
	for _, m := range members {
		backend := explainBackend(m)
		e.Backends = append(e.Backends, backend)
		for _, tool := range backend.Tools {
			if tool.Verdict == verdictAdmitted || tool.Verdict == verdictGuarded {
				admittedBy[tool.Name] = append(admittedBy[tool.Name], backend.key())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(admittedBy)) {
		if len(admittedBy[name]) > 1 {
			e.SharedNames = append(e.SharedNames, sharedName{Name: name, Backends: admittedBy[name]})
		}
	}
	return e
}

func explainBackend(m fleetMember) explainedBackend {
	status := &m.backend.Status
	b := explainedBackend{
		Namespace: m.backend.Namespace, Name: m.backend.Name, Policies: status.Policies, Warnings: warningsOf(status),
		Exports: exportsOf(status),
		Verify:  status.Verify,
		Ready:   readyState{metav1.ConditionUnknown, v1alpha1.ReasonPending, "It has not been checked."},
	}
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready != nil {
		b.Ready = readyState{ready.Status, ready.Reason, ready.Message}
	}
	if m.backend.Spec.Suspend {
		b.Warnings = append(b.Warnings, backendWarning{
			Reason: v1alpha1.ReasonSuspended, Message: "spec.suspend is set, so the server is not checked.",
		})
	}
	if status.Replicas != nil {
		for _, revision := range status.Replicas.Revisions {
			if revision.Gated > 0 {
				message := fmt.Sprintf("The readiness gate holds back revision %s. %s", revision.Name, revision.Message)
				b.Warnings = append(b.Warnings, backendWarning{Reason: "RolloutHeld", Message: message})
			}
		}
	}
	if m.err != nil {
		b.Error = m.err.Error()
	}
	if s := m.snapshot; s != nil {
		b.Warnings = append(b.Warnings, s.catalogWarnings()...)
		b.Findings = explainFindings(s.catalog.Verdict.Findings)
		for _, item := range s.explainTools() {
			if rule.ItemLabelled(item.label).IsContent() {
				b.Content = append(b.Content, item)
			} else {
				b.Tools = append(b.Tools, item)
			}
		}
	}
	return b
}

// warningsOf returns the problems that exclude no tool, and so appear in no tool's verdict.
func warningsOf(status *v1alpha1.MCPBackendStatus) (warnings []backendWarning) {
	for _, c := range status.Conditions {
		probesStopped := c.Type == v1alpha1.ConditionHeadersEnforced &&
			(c.Reason == v1alpha1.ReasonProbeMayHaveRun || c.Reason == v1alpha1.ReasonProbesOverdue)
		replicasDiffer := c.Type == v1alpha1.ConditionReplicasAgree && c.Status == metav1.ConditionFalse
		guardFails := c.Type == v1alpha1.ConditionGuardReady &&
			(c.Status == metav1.ConditionFalse || c.Reason == v1alpha1.ReasonGuardUpdateStalled)
		if probesStopped || replicasDiffer || guardFails {
			warnings = append(warnings, backendWarning{Reason: c.Reason, Message: c.Message})
		}
	}
	for _, w := range status.Warnings {
		if w.Reason == v1alpha1.ReasonOverrideOverruled || w.Reason == v1alpha1.ReasonInvalidPolicy {
			warnings = append(warnings, backendWarning{Reason: w.Reason, Policy: w.Policy, Message: w.Message})
		}
	}
	return warnings
}

func (s *snapshot) catalogWarnings() (warnings []backendWarning) {
	if !s.isConfirmed() {
		warnings = append(warnings, backendWarning{Reason: "CatalogUnvouched", Message: unconfirmedNote})
	}
	if s.catalog.Size == store.WithoutExclusions {
		warnings = append(warnings, backendWarning{Reason: "ExclusionsNotStored", Message: noRoomNote})
	}
	return warnings
}

func exportsOf(status *v1alpha1.MCPBackendStatus) (exports []explainedExport) {
	for _, e := range status.Gateways {
		failed := e.Reason != v1alpha1.ReasonExported && e.Reason != v1alpha1.ReasonPending &&
			e.Reason != v1alpha1.ReasonSettling
		exports = append(exports, explainedExport{
			Kind: e.Kind, Namespace: e.Namespace, Name: e.Name, Failed: failed, Reason: e.Reason, Message: e.Message,
		})
	}
	return exports
}

func (s *snapshot) explainTools() (tools []explainedTool) {
	for _, tool := range s.catalog.Verdict.Tools {
		verdict, _ := verdictOf(&tool)
		explained := explainTool(&tool, verdict)
		explained.Since = s.changedAt(tool.Label())
		tools = append(tools, explained)
	}
	for i, tool := range s.gated() {
		entry := s.backend.Status.Replicas.GatedTools[i]
		explained := explainTool(&tool.Tool, verdictGated)
		explained.Pod = entry.Pod
		explained.Findings = []explainedFinding{
			{
				Rule: entry.Reason, Action: rule.Exclude, Policy: entry.Policy, Pointer: entry.Pointer,
				Message: entry.Message,
			},
		}
		tools = append(tools, explained)
	}
	for _, tool := range s.catalog.Verdict.Hidden {
		tools = append(tools, explainTool(&tool, verdictHidden))
	}
	for _, label := range s.vanished() {
		tools = append(tools, explainedTool{
			Name: label, label: label, Verdict: verdictRemoved, Since: s.changedAt(label),
		})
	}
	return tools
}

func explainTool(tool *policy.Tool, verdict string) explainedTool {
	explained := explainedTool{
		Name: rule.PublicName(tool.Name), label: tool.Label(), Verdict: verdict, Digest: tool.Digest,
		Headers: tool.CatalogHeaders(), Needs: tool.Needs(), Findings: explainFindings(tool.Findings),
	}
	if tool.Pinned() {
		explained.PinnedTo = tool.Pin.Digest
	}
	return explained
}

func explainFindings(findings []rule.Finding) (explained []explainedFinding) {
	for _, f := range slices.Concat(rule.Reported(findings), exceptionsAmong(findings)) {
		explained = append(explained, explainedFinding{
			Rule: f.Rule, Action: f.Action, Policy: f.Policy, Pointer: f.Pointer, Message: f.Message(),
			problem: f.Problem,
		})
	}
	return explained
}

// toolsNamed returns the entries that have this name, or show it.
func toolsNamed(tools []explainedTool, name string) []explainedTool {
	label := rule.Label(name)
	return slices.DeleteFunc(slices.Clone(tools), func(tool explainedTool) bool {
		return tool.label != label && !isLabelOf(tool.label, name)
	})
}
