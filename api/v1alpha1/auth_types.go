package v1alpha1

// ObjectName is the name of a Kubernetes object.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type ObjectName string

// KeyRef selects a key of a Secret or ConfigMap in the backend's namespace. A Secret
// is sent only to the origins in its annotation mcpadmit.dev/allowed-origins.
type KeyRef struct {
	// name is the object's name.
	// +required
	Name ObjectName `json:"name"`

	// key is the key in its data.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key"`
}

// Auth holds the credentials that are sent to a server.
// +kubebuilder:validation:XValidation:rule="!(has(self.bearerToken) && has(self.oauth2))",message="set bearerToken or oauth2, not both"
// +kubebuilder:validation:XValidation:rule="!(has(self.bearerToken) || has(self.oauth2)) || !has(self.headers) || self.headers.all(h, h.name.lowerAscii() != 'authorization')",message="an Authorization header cannot be combined with bearerToken or oauth2"
type Auth struct {
	// bearerToken is a Secret key, sent as "Authorization: Bearer".
	// +optional
	BearerToken *KeyRef `json:"bearerToken,omitempty"`

	// oauth2 gets access tokens with the client credentials grant.
	// +optional
	OAuth2 *OAuth2 `json:"oauth2,omitempty"`

	// headers are sent with every request to the server.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name.lowerAscii() == b.name.lowerAscii()))",message="two headers have the same name"
	Headers []SecretHeader `json:"headers,omitempty"`
}

// SecretHeader is a header whose value is in a Secret.
type SecretHeader struct {
	// name is the header's name.
	// +required
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[-A-Za-z0-9_.]+$`
	// +kubebuilder:validation:XValidation:rule="!self.lowerAscii().matches('^(mcp-.*|content-.*|accept|accept-encoding|host|connection|transfer-encoding|upgrade|te|trailer|user-agent)$')",message="this header belongs to HTTP or MCP and cannot be set"
	Name string `json:"name"`

	// valueFrom is the Secret key that holds the value.
	// +required
	ValueFrom KeyRef `json:"valueFrom"`
}

// Scope is an OAuth scope.
// +kubebuilder:validation:MaxLength=256
// +kubebuilder:validation:Pattern=`^[!#-\[\]-~]+$`
type Scope string

// OAuth2 configures the client credentials grant. Tokens are cached, and renewed after a 401.
type OAuth2 struct {
	// tokenURL is the token endpoint. The annotation mcpadmit.dev/allowed-origins
	// on the Secret with the client secret must list both this origin and the server's.
	// +required
	TokenURL URL `json:"tokenURL"`

	// clientID identifies the client.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	ClientID string `json:"clientID"`

	// clientSecret is the Secret key that holds the client secret.
	// +required
	ClientSecret KeyRef `json:"clientSecret"`

	// scopes are the scopes to ask for.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Scopes []Scope `json:"scopes,omitempty"`

	// audience is sent as the audience parameter.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Audience string `json:"audience,omitempty"`

	// resource is sent as the resource parameter of RFC 8707. It is usually the server's URL.
	// Leave it out for Entra ID, which refuses a resource that it does not know.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Resource string `json:"resource,omitempty"`
}

// TLS configures https connections. Certificates are always verified.
type TLS struct {
	// caBundle holds the PEM certificates of the CAs to trust for the server, in place of the
	// system's CAs. For an OAuth token endpoint, both are trusted.
	// +optional
	CABundle *CABundle `json:"caBundle,omitempty"`

	// clientCertificate is a Secret with the keys tls.crt and tls.key.
	// +optional
	ClientCertificate *SecretRef `json:"clientCertificate,omitempty"`

	// serverName is the name to ask for and to expect in the certificate, in place of the URL's host.
	// +optional
	ServerName ObjectName `json:"serverName,omitempty"`
}

// CABundle says where CA certificates are.
// +kubebuilder:validation:XValidation:rule="has(self.configMap) != has(self.secret)",message="set exactly one of configMap and secret"
type CABundle struct {
	// configMap is a ConfigMap key.
	// +optional
	ConfigMap *KeyRef `json:"configMap,omitempty"`

	// secret is a Secret key.
	// +optional
	Secret *KeyRef `json:"secret,omitempty"`
}

// SecretRef names a Secret in the backend's namespace.
type SecretRef struct {
	// name is the Secret's name.
	// +required
	Name ObjectName `json:"name"`
}
