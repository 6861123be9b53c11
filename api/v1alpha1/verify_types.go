package v1alpha1

import "strings"

// Verification is a gateway that the operator lists, to see that it follows the catalog. It gets no tools/call.
type Verification struct {
	// url is the gateway's MCP endpoint. The same addresses are allowed as for the backend.
	// +required
	URL URL `json:"url"`

	// toolPrefix is what the gateway puts before the names of this backend's tools, such as orders_.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	ToolPrefix string `json:"toolPrefix,omitempty"`

	// auth holds the credentials for listing the gateway's tools. Use ones that see every tool.
	// +optional
	Auth *Auth `json:"auth,omitempty"`

	// tls configures https connections to the gateway.
	// +optional
	TLS *TLS `json:"tls,omitempty"`
}

// VerificationStatus is what one gateway served when it was last listed.
type VerificationStatus struct {
	// url is copied from the entry in spec.verify.
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`

	// toolPrefix is copied from the entry in spec.verify.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	ToolPrefix string `json:"toolPrefix,omitempty"`

	// reason is Verified if the gateway follows the catalog.
	// Otherwise it says how the gateway differs, or why that is unknown.
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`

	// message gives details and the next step.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`

	// served is absent unless the gateway's last listing succeeded.
	// +optional
	Served *ServedTools `json:"served,omitempty"`
}

// ServedTools compares a gateway's list with the catalog. Names are without the prefix.
type ServedTools struct {
	// admitted counts the admitted tools that the gateway serves.
	Admitted int32 `json:"admitted"`

	// excluded counts the excluded and hidden tools that it serves.
	Excluded int32 `json:"excluded"`

	// missing counts the admitted tools that it lacks.
	Missing int32 `json:"missing"`

	// excludedNames names the first 100 of the excluded and hidden tools that it serves.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=256
	ExcludedNames []string `json:"excludedNames,omitempty"`

	// missingNames names the first 100 of the admitted tools that it lacks.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=256
	MissingNames []string `json:"missingNames,omitempty"`
}

// Reasons of the condition GatewayVerified, and of an entry in status.verify.
// The names of listing failures are reasons too.
const (
	ReasonVerified            = "Verified"
	ReasonExcludedToolServed  = "ExcludedToolServed"
	ReasonAdmittedToolMissing = "AdmittedToolMissing"
	ReasonCatchingUp          = "CatchingUp"
	ReasonNameShared          = "NameShared"
	ReasonNothingExcluded     = "NothingExcluded"
	ReasonNothingAdmitted     = "NothingAdmitted"
)

// HasFailed reports whether the gateway is known not to follow the catalog.
func (s VerificationStatus) HasFailed() bool {
	return s.Reason == ReasonExcludedToolServed || s.Reason == ReasonAdmittedToolMissing
}

// IsInconclusive reports whether the gateway agrees with a catalog that is too simple to test it.
func (s VerificationStatus) IsInconclusive() bool {
	return s.Reason == ReasonNothingExcluded || s.Reason == ReasonNothingAdmitted
}

// Endpoint returns the URL without its query, which may hold a key.
func (s VerificationStatus) Endpoint() string {
	endpoint, _, _ := strings.Cut(s.URL, "?")
	return endpoint
}
