package v1alpha1

// ReadinessGate is the condition type that a pod lists in spec.readinessGates,
// in order to be checked before it gets traffic.
const ReadinessGate = "mcpadmit.dev/admitted"

// Reasons of the condition ReadinessGate on a pod. The names of rules and of listing failures are reasons too.
const (
	ReasonGatePassed         = "Passed"
	ReasonGateRevisionServes = "RevisionServes"
	ReasonGateNoOtherPod     = "NoOtherPodReady"
)

// CheckMethod says how a backend's replicas are reached.
// +kubebuilder:validation:Enum=Pods;URL
type CheckMethod string

// The methods.
const (
	CheckedByPods CheckMethod = "Pods"
	CheckedByURL  CheckMethod = "URL"
)

// MaxRevisions bounds the revisions in a status.
const MaxRevisions = 16

// ReplicasStatus describes the replicas behind a backend's URL.
type ReplicasStatus struct {
	// checkedBy is Pods if each pod is reached at its own address, and otherwise URL.
	CheckedBy CheckMethod `json:"checkedBy"`

	// ready counts the pods that get traffic.
	// +optional
	Ready int32 `json:"ready"`

	// listed counts the ready pods that answered their last listing.
	// +optional
	Listed int32 `json:"listed"`

	// gated counts the pods that the readiness gate holds back.
	// +optional
	Gated int32 `json:"gated"`

	// lists counts the different lists of tools that the replicas serve.
	// +optional
	Lists int32 `json:"lists"`

	// revisions groups the pods by controller revision and image IDs, the oldest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Revisions []RevisionStatus `json:"revisions,omitempty"`

	// gatedTools lists the admitted tools that would be excluded if a gated pod got traffic, those with
	// a fault first. It then lists the pod's new tools that await approval.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	GatedTools []GatedTool `json:"gatedTools,omitempty"`
}

// RevisionStatus is a set of pods with the same controller revision and image IDs.
type RevisionStatus struct {
	// name is the name of the pods' controller, followed by a hash of its revision and their image IDs.
	// +kubebuilder:validation:MaxLength=272
	Name string `json:"name"`

	// pod is the oldest of the pods.
	// +kubebuilder:validation:MaxLength=253
	Pod string `json:"pod"`

	// probedPod is the pod that was probed last. The pods take turns.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ProbedPod string `json:"probedPod,omitempty"`

	// probed is true once a round of probes has been completed on a revision that gets traffic.
	// +optional
	Probed bool `json:"probed,omitempty"`

	// ready counts its pods that get traffic.
	// +optional
	Ready int32 `json:"ready"`

	// gated counts its pods that the readiness gate holds back.
	// +optional
	Gated int32 `json:"gated"`

	// message says why they are held back.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
}

// GatedTool is a tool as a gated pod serves it, with the rule that would exclude it.
type GatedTool struct {
	ToolFinding `json:",inline"`

	// pod is one of the pods that serve this definition.
	// +kubebuilder:validation:MaxLength=253
	Pod string `json:"pod"`
}
