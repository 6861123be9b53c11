package v1alpha1

// DeletionPolicy says what happens to an exported object when its entry or the backend is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The deletion policies.
const (
	Retain DeletionPolicy = "Retain"
	Delete DeletionPolicy = "Delete"
)

// Gateway is an allow-list object that the operator writes for a gateway.
// +kubebuilder:validation:XValidation:rule="has(self.toolhive) != has(self.agentgateway)",message="set exactly one of toolhive and agentgateway"
type Gateway struct {
	// name is the object's name.
	// +required
	Name ObjectName `json:"name"`

	// namespace is the object's namespace, by default the backend's.
	// For any other namespace, the administrator must set --allow-export FROM=TO[:prefixed].
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`

	// deletionPolicy applies when this entry or the backend is deleted.
	// The default is Retain, because without the object the gateway either allows every tool or stops working.
	// +optional
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// toolhive writes an MCPToolConfig.
	// +optional
	ToolHive *ToolHive `json:"toolhive,omitempty"`

	// agentgateway writes an AgentgatewayPolicy.
	// +optional
	Agentgateway *Agentgateway `json:"agentgateway,omitempty"`
}

// ToolHive has no settings.
type ToolHive struct{}

// Agentgateway says what an AgentgatewayPolicy applies to.
type Agentgateway struct {
	// backendName is the AgentgatewayBackend, in the policy's namespace.
	// +required
	BackendName ObjectName `json:"backendName"`

	// target is this server's name among that backend's MCP targets. If it is wrong, the gateway allows every tool.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Target string `json:"target"`
}

// GatewayStatus is the state of one exported object.
type GatewayStatus struct {
	// kind is the object's kind.
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`

	// namespace is the object's namespace.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`

	// name is the object's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// deletionPolicy is kept here so that it still applies once the entry has left the spec.
	DeletionPolicy DeletionPolicy `json:"deletionPolicy"`

	// written is true once the object has been written for this backend.
	// +optional
	Written bool `json:"written,omitempty"`

	// reason is Exported if the object allows exactly the admitted tools. Otherwise it names the problem.
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`

	// message gives details and the next step.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`
}
