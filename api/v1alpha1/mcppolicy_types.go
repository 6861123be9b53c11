package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MCPPolicy sets limits that the authors of MCPBackends cannot loosen. Every policy that
// selects a backend's namespace applies to it, and the strictest wins.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=mcppol
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Backends",type=integer,JSONPath=`.status.backends`
// +kubebuilder:printcolumn:name="Excluded",type=integer,JSONPath=`.status.excludedTools`,description="The tools that the policy excludes, or in Audit mode would exclude."
// +kubebuilder:printcolumn:name="Approval-Protected",type=string,JSONPath=`.status.conditions[?(@.type=="ApprovalProtected")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Next-Expiry",type=string,priority=1,JSONPath=`.status.nextExceptionExpiry`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have 63 characters at most"
type MCPPolicy struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says where the policy applies, and what it demands.
	// +required
	Spec MCPPolicySpec `json:"spec"`

	// status says whether the policy compiles, and what it does.
	// +optional
	// +kubebuilder:default={}
	Status MCPPolicyStatus `json:"status,omitzero"`
}

// MCPPolicyList is a list of MCPPolicies.
// +kubebuilder:object:root=true
type MCPPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []MCPPolicy `json:"items"`
}

// PolicyMode says whether a policy excludes tools, or only reports them.
// +kubebuilder:validation:Enum=Enforce;Audit
type PolicyMode string

// The modes.
const (
	Enforce PolicyMode = "Enforce"
	Audit   PolicyMode = "Audit"
)

// MCPPolicySpec says where a policy applies, and what it demands.
// +kubebuilder:validation:XValidation:rule="!has(self.exceptions) || self.exceptions.all(e, e.waives.all(w, has(self.validations) && self.validations.exists(v, v.name == w) || has(self.rules) && self.rules.exists(r, r.name == w) || has(self.calls) && self.calls.exists(c, c.name == w)))",message="an exception can waive only the validations, rules and call rules of this policy"
type MCPPolicySpec struct {
	// namespaceSelector selects the namespaces whose backends the policy governs. {} selects all.
	// +required
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`

	// mode is Enforce or Audit. In Audit mode the policy excludes nothing, and reports the tools that it would exclude.
	// +optional
	// +kubebuilder:default=Enforce
	Mode PolicyMode `json:"mode,omitempty"`

	// requireApproval holds each tool until the backend's spec.approval.digests lists its digest.
	// +optional
	RequireApproval bool `json:"requireApproval,omitempty"`

	// maxCatalogAge empties a catalog whose last successful check is older than this, even if its backend is suspended.
	// It is from 10s to 8760h. Backends are listed at least twice in that time, whatever their interval.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$') && duration(self) >= duration('10s') && duration(self) <= duration('8760h')",message="must be a duration from 10s to 8760h, such as 2h"
	MaxCatalogAge *metav1.Duration `json:"maxCatalogAge,omitempty"`

	// rules sets a minimum action for rules. A backend's spec.rules can make a rule stricter, but not weaker.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Rules []RuleFloor `json:"rules,omitempty"`

	// validations are CEL expressions that every tool must satisfy.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Validations []Validation `json:"validations,omitempty"`

	// calls are rules on the arguments of calls. A tool under a Deny rule is excluded unless its backend has a guard.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Calls []CallRule `json:"calls,omitempty"`

	// exceptions waive validations, rules and call rules of this policy for single backends.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Exceptions []Exception `json:"exceptions,omitempty"`
}

// RuleFloor is the weakest action that one rule may have.
type RuleFloor struct {
	// name is a rule that is not locked.
	// +required
	Name RuleName `json:"name"`

	// action is the minimum action. Exclude is stricter than Warn.
	// +required
	// +kubebuilder:validation:Enum=Exclude;Warn
	Action string `json:"action"`
}

// Validation is a condition on every tool, or on all content of one kind.
type Validation struct {
	// name identifies the validation in findings and exceptions.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// kind is what the validation is about. Without it, that is tools.
	// +optional
	// +kubebuilder:validation:Enum=tool;instructions;prompt;template;view;skill
	Kind string `json:"kind,omitempty"`

	// expression is a CEL expression. Its variables are backend, the one that is named like the kind and, for a tool,
	// hints. If it is false or ends in an error, the item is excluded by PolicyViolation.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Expression string `json:"expression"`

	// message tells the backend's author what is wrong, and what to do.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Message string `json:"message,omitempty"`
}

// Exception waives parts of a policy for one backend.
type Exception struct {
	// backend is the MCPBackend, as NAMESPACE/NAME.
	// +required
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Backend string `json:"backend"`

	// tools limits the exception to these names. Without it, it applies to all tools of the backend.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	Tools []Pattern `json:"tools,omitempty"`

	// waives names validations, rules and call rules of this policy.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=63
	Waives []string `json:"waives"`

	// reason says why the exception was granted.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Reason string `json:"reason"`

	// expiresAt is when the exception ends. Without it, it lasts until it is removed.
	// +optional
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// MCPPolicyStatus says whether a policy compiles, and what it does.
type MCPPolicyStatus struct {
	// observedGeneration is the generation that the conditions describe, or -1 before the first.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions are Ready and, where they apply, Stalled, ApprovalProtected and UnusedExceptions.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	PolicyCounts `json:",inline"`

	// nextExceptionExpiry is when the next exception expires.
	// +optional
	NextExceptionExpiry *metav1.Time `json:"nextExceptionExpiry,omitempty"`

	// unusedExceptions lists the backends that exceptions name, and that the policy does not govern.
	// +optional
	// +listType=map
	// +listMapKey=backend
	// +kubebuilder:validation:MaxItems=256
	UnusedExceptions []UnusedException `json:"unusedExceptions,omitempty"`

	// lastCompiled holds the selector and the expressions that are enforced. If an edit breaks one of them,
	// the one that is recorded here stays in force. It is absent in Audit mode.
	// +optional
	LastCompiled *CompiledPolicy `json:"lastCompiled,omitempty"`

	// shards gives the counts of each manager, where several share the fleet.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1024
	Shards []PolicyShard `json:"shards,omitempty"`
}

// UnusedException says why the exceptions for one backend have no effect.
type UnusedException struct {
	// backend is what the exceptions name, as NAMESPACE/NAME.
	// +kubebuilder:validation:MaxLength=317
	Backend string `json:"backend"`

	// reason is BackendNotFound, NamespaceNotFound or NamespaceNotSelected.
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`
}

// CompiledPolicy holds the last version that compiled of each part of a policy that can fail to.
type CompiledPolicy struct {
	// namespaceSelector is the last valid selector.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// validations holds the last expression that compiled under each name.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Validations []Validation `json:"validations,omitempty"`

	// calls holds the call rules that are in force.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Calls []CallRule `json:"calls,omitempty"`
}

// PolicyCounts sums up what a policy does.
type PolicyCounts struct {
	// backends counts the backends that the policy governs.
	// +optional
	Backends int32 `json:"backends"`

	// excludedTools counts the tools that the policy excludes, or in Audit mode would exclude.
	// +optional
	ExcludedTools int32 `json:"excludedTools"`

	// excludedContent is the same for content.
	// +optional
	ExcludedContent int32 `json:"excludedContent,omitzero"`
}

// PolicyShard is what one of several managers has counted.
type PolicyShard struct {
	// name is the name of the manager's Lease.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	PolicyCounts `json:",inline"`

	// renewTime is renewed twice an hour. An entry that is two hours old is dropped.
	RenewTime metav1.Time `json:"renewTime"`
}

// AppliedPolicy is an MCPPolicy that governs a backend.
type AppliedPolicy struct {
	// name is the policy's name.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// mode is the policy's mode.
	Mode PolicyMode `json:"mode"`

	// requiresApproval is true if the policy asks for approval, whatever spec.approval.required says.
	// +optional
	RequiresApproval bool `json:"requiresApproval,omitempty"`

	// excludedTools counts the backend's tools that the policy excludes, or in Audit mode would exclude.
	// +optional
	ExcludedTools int32 `json:"excludedTools"`

	// excludedContent is the same for content.
	// +optional
	ExcludedContent int32 `json:"excludedContent,omitzero"`
}
