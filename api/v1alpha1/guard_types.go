package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

// GuardMode says who runs a guard.
// +kubebuilder:validation:Enum=Managed;External
type GuardMode string

// The modes.
const (
	GuardManaged  GuardMode = "Managed"
	GuardExternal GuardMode = "External"
)

// Guard is the reverse proxy that enforces the catalog. Its image, resources and scheduling are the administrator's.
// +kubebuilder:validation:XValidation:rule="!has(self.mode) || self.mode != 'External' || !(has(self.replicas) || has(self.audit) || has(self.callers) || has(self.preserveHost) || has(self.allowedHosts) || has(self.requireHeaders) || has(self.oauthPaths) || has(self.sessionAffinity) || has(self.appProtocol) || has(self.callerHeader))",message="the mode External takes no other field; set the mode to Managed, or set them on the guard that you run"
type Guard struct {
	// mode is Managed if the operator runs the guard, and External if you run it, as a sidecar or from its chart.
	// +optional
	// +kubebuilder:default=Managed
	Mode GuardMode `json:"mode,omitempty"`

	// replicas is the number of guard pods. The default is 2.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20
	Replicas int32 `json:"replicas,omitempty"`

	// audit has the guard log what it would refuse, and refuse nothing. An enforced MCPPolicy overrules it.
	// +optional
	Audit bool `json:"audit,omitempty"`

	// callers are the NetworkPolicy peers that may call the guard. If they are set, only the guard and the operator
	// reach the server's pods, on any port.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:XValidation:rule="has(self.ipBlock) != (has(self.podSelector) || has(self.namespaceSelector))",message="set either ipBlock, or podSelector, namespaceSelector or both"
	Callers []networkingv1.NetworkPolicyPeer `json:"callers,omitempty"`

	// preserveHost sends each caller's Host header to the server, in place of the host of spec.url.
	// +optional
	PreserveHost bool `json:"preserveHost,omitempty"`

	// allowedHosts are the public names of the guard whose own web pages may call it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	AllowedHosts []ObjectName `json:"allowedHosts,omitempty"`

	// requireHeaders asks callers on older protocols, too, for the headers that a tool declares.
	// +optional
	RequireHeaders bool `json:"requireHeaders,omitempty"`

	// oauthPaths are the paths that also take the forms and JSON of OAuth.
	// The default is /authorize, /register, /token and /revoke.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^/[-A-Za-z0-9._~/%:@+=]*$`
	OAuthPaths []string `json:"oauthPaths,omitzero"`

	// callerHeader names the header in which your gateway says who is calling. The call log has its value.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_]*$`
	// +kubebuilder:validation:XValidation:rule="!(self.lowerAscii() in ['authorization', 'proxy-authorization', 'cookie']) && !self.lowerAscii().startsWith('mcp-')",message="must not be a header that holds a credential, a session or an argument, since its value is logged"
	CallerHeader string `json:"callerHeader,omitempty"`

	// sessionAffinity is that of the guard's Service. The default, ClientIP, keeps a caller on one guard pod.
	// None spreads the load better, and is safe for a server that has one pod or no sessions.
	// +optional
	// +kubebuilder:validation:Enum=ClientIP;None
	SessionAffinity corev1.ServiceAffinity `json:"sessionAffinity,omitempty"`

	// appProtocol is that of the Service's port, for gateways that look for one, such as agentgateway.dev/mcp.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	AppProtocol string `json:"appProtocol,omitempty"`
}

// IsManaged reports whether the operator runs the guard, which may be nil.
func (g *Guard) IsManaged() bool { return g != nil && g.Mode != GuardExternal }

// GuardStatus describes a guard that the operator runs.
type GuardStatus struct {
	// url is where callers go.
	// +optional
	// +kubebuilder:validation:MaxLength=2304
	URL string `json:"url,omitempty"`

	// upstream is where the guard forwards to. It follows the spec once the server has been listed under that spec.
	// +optional
	Upstream *GuardUpstream `json:"upstream,omitempty"`
}

// GuardUpstream is a server that the operator has listed.
type GuardUpstream struct {
	// url is copied from spec.url.
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`

	// tls is copied from spec.tls.
	// +optional
	TLS *TLS `json:"tls,omitempty"`

	// podSelector selects the server's pods, if the URL names a Service with a selector in this namespace.
	// +optional
	// +kubebuilder:validation:MaxProperties=256
	PodSelector map[string]string `json:"podSelector,omitempty"`
}

// Reasons of the condition GuardReady. Pending and WriteFailed are reasons too.
const (
	ReasonGuardServing       = "Serving"
	ReasonGuardUpdating      = "Updating"
	ReasonGuardUpdateStalled = "UpdateStalled"
	ReasonGuardUnavailable   = "NoPodAvailable"
	ReasonGuardNotEnabled    = "GuardNotEnabled"
	ReasonGuardConflict      = "GuardConflict"
	ReasonUpstreamNotListed  = "UpstreamNotListed"
	ReasonClientCertificate  = "ClientCertificateNotSupported"
)
