package v1alpha1

// CallAction is what a call rule does to a call that fails it.
// +kubebuilder:validation:Enum=Deny;Audit
type CallAction string

// The actions.
const (
	DenyCall  CallAction = "Deny"
	AuditCall CallAction = "Audit"
)

// CallRule is a condition on the calls of some tools. The guard enforces it.
type CallRule struct {
	// name identifies the rule in refusals, logs and exceptions.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// tools limits the rule to these names. Without it, it applies to all tools.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Tools []Pattern `json:"tools,omitempty"`

	// expression is a CEL expression over tool, arguments and headers. A call fails the rule if the expression is
	// false, ends in an error or costs too much.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Expression string `json:"expression"`

	// message tells the model that made the call what is wrong, and what to do.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Message string `json:"message,omitempty"`

	// action is Deny, which refuses a call that fails the rule, or Audit, which only logs it.
	// +optional
	// +kubebuilder:default=Deny
	Action CallAction `json:"action,omitempty"`
}

// Denies reports whether a call that fails the rule is refused.
func (r CallRule) Denies() bool { return r.Action != AuditCall }

// ReasonInvalidCallRule is that of a backend's Ready condition while one of its call rules does not compile.
const ReasonInvalidCallRule = "InvalidCallRule"
