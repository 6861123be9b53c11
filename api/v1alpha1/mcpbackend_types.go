package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Annotations that users set.
const (
	// RequestedAtAnnotation on an MCPBackend forces a full check each time it has a new value.
	// That also resumes probes that were stopped because a tool may have run.
	RequestedAtAnnotation = "mcpadmit.dev/requested-at"
	// ApprovedByAnnotation on an MCPBackend names who last added a digest to spec.approval.digests.
	ApprovedByAnnotation = "mcpadmit.dev/approved-by"
	// AllowedOriginsAnnotation on a Secret lists, with commas, the origins to which it may be sent.
	AllowedOriginsAnnotation = "mcpadmit.dev/allowed-origins"
)

// MCPBackend is an MCP server whose tools are listed, judged and, where they pass,
// published in the ConfigMap <name>-catalog.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=mcpbe
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Admitted",type=integer,JSONPath=`.status.tools.admitted`
// +kubebuilder:printcolumn:name="Guarded",type=integer,JSONPath=`.status.tools.guarded`,description="The tools that only the guard serves."
// +kubebuilder:printcolumn:name="Excluded",type=integer,JSONPath=`.status.tools.excluded`
// +kubebuilder:printcolumn:name="Held",type=integer,JSONPath=`.status.tools.held`,description="The excluded tools that only await approval."
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Guard",type=string,JSONPath=`.status.conditions[?(@.type=="GuardReady")].status`
// +kubebuilder:printcolumn:name="Exported",type=string,JSONPath=`.status.conditions[?(@.type=="Exported")].status`
// +kubebuilder:printcolumn:name="Verified",type=string,JSONPath=`.status.conditions[?(@.type=="GatewayVerified")].status`
// +kubebuilder:printcolumn:name="Gated",type=integer,JSONPath=`.status.replicas.gated`,description="The pods that the readiness gate holds back."
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Held-Content",type=integer,priority=1,JSONPath=`.status.content.held`,description="The content that only awaits approval."
// +kubebuilder:printcolumn:name="Protocol",type=string,priority=1,JSONPath=`.status.protocolVersion`
// +kubebuilder:printcolumn:name="Export-Reason",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Exported")].reason`
// +kubebuilder:printcolumn:name="URL",type=string,priority=1,JSONPath=`.spec.url`
// +kubebuilder:printcolumn:name="Guard-URL",type=string,priority=1,JSONPath=`.status.guard.url`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 245",message="the name may have 245 characters at most, so that <name>-catalog is a valid name"
type MCPBackend struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says where the server is, and which of its tools may be admitted.
	// +required
	Spec MCPBackendSpec `json:"spec"`

	// status is what the last check found.
	// +optional
	// +kubebuilder:default={conditions: {{type: "Ready", status: "Unknown", reason: "Pending", message: "Waiting for the first check.", lastTransitionTime: "1970-01-01T00:00:00Z"}}}
	Status MCPBackendStatus `json:"status,omitzero"`
}

// MCPBackendList is a list of MCPBackends.
// +kubebuilder:object:root=true
type MCPBackendList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []MCPBackend `json:"items"`
}

// URL is an http or https URL.
// +kubebuilder:validation:MaxLength=2048
// +kubebuilder:validation:XValidation:rule="isURL(self) && url(self).getScheme() in ['http', 'https'] && url(self).getHostname().size() > 0",message="must be an http:// or https:// URL with a host"
// +kubebuilder:validation:XValidation:rule="!self.matches('^[^/]*//[^/?#]*@')",message="must not hold a user or password; put credentials in a Secret"
type URL string

// Pattern matches whole tool names: * stands for any text, and ? for one character.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=256
type Pattern string

// Digest is the SHA-256 of a canonical form.
// +kubebuilder:validation:MaxLength=71
// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
type Digest string

// MCPBackendSpec says where a server is, and which of its tools may be admitted.
// +kubebuilder:validation:XValidation:rule="!has(self.calls) || size(self.calls) == 0 || has(self.guard)",message="only a guard enforces spec.calls; set spec.guard, with the mode External if you run the guard yourself"
type MCPBackendSpec struct {
	// url is the server's MCP endpoint, such as http://orders.shop.svc:8080/mcp.
	// +required
	URL URL `json:"url"`

	// interval is the time between listings, from 5s to 24h. Each wait is shortened by up to a tenth, at random.
	// +optional
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$') && duration(self) >= duration('5s') && duration(self) <= duration('24h')",message="must be a duration from 5s to 24h, such as 5m"
	Interval *metav1.Duration `json:"interval,omitempty"`

	// timeout is the time limit for listing all tools, from 1s to 5m.
	// +optional
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$') && duration(self) >= duration('1s') && duration(self) <= duration('5m')",message="must be a duration from 1s to 5m, such as 30s"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// staleAfter empties the catalog once checks have failed for this long, from 1s to 8760h.
	// Without it, the last catalog stays through an outage of any length.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$') && duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h, such as 24h"
	StaleAfter *metav1.Duration `json:"staleAfter,omitempty"`

	// suspend stops all requests to the server, and staleAfter no longer applies. The operator still
	// undoes edits to the catalog, and still removes the tools that a stricter spec excludes.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// auth holds the credentials for listing and probing the server. Use the same ones as the gateway.
	// +optional
	Auth *Auth `json:"auth,omitempty"`

	// tls configures https connections.
	// +optional
	TLS *TLS `json:"tls,omitempty"`

	// tools selects tools by name.
	// +optional
	// +kubebuilder:default={}
	Tools ToolFilter `json:"tools,omitzero"`

	// content selects instructions, prompts, templates, views, skills and plain resources. Only a guard enforces it.
	// +optional
	Content ContentFilter `json:"content,omitzero"`

	// rules overrides the actions of rules: Exclude, Warn or Ignore. The last entry that matches wins.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Rules []RuleOverride `json:"rules,omitempty"`

	// probes configures the calls that test header enforcement.
	// +optional
	// +kubebuilder:default={}
	Probes Probes `json:"probes,omitzero"`

	// hiddenTools names tools that the server has but does not list for the credentials in spec.auth.
	// They are probed, and never admitted.
	// +optional
	HiddenTools HiddenTools `json:"hiddenTools,omitzero"`

	// approval keeps each new or changed tool out of the catalog until its digest is approved.
	// +optional
	Approval Approval `json:"approval,omitzero"`

	// guard puts a reverse proxy before the server, which enforces the catalog. Callers go to status.guard.url.
	// +optional
	Guard *Guard `json:"guard,omitempty"`

	// calls are rules on the arguments of calls. They need spec.guard.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Calls []CallRule `json:"calls,omitempty"`

	// gateways lists the gateway objects that the operator writes, so that they allow only the admitted tools.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name && has(a.toolhive) == has(b.toolhive) && (has(a.__namespace__) ? has(b.__namespace__) && a.__namespace__ == b.__namespace__ : !has(b.__namespace__))))",message="two entries name the same object"
	Gateways []Gateway `json:"gateways,omitempty"`

	// verify lists the gateways whose tools are compared with the catalog, for the condition GatewayVerified.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.url == b.url))",message="two entries have the same url"
	Verify []Verification `json:"verify,omitempty"`
}

// ToolFilter selects the tools that match include and do not match exclude.
type ToolFilter struct {
	// include lists the names that may be admitted.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1024
	Include []Pattern `json:"include,omitempty"`

	// exclude lists the names that are never admitted.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	Exclude []Pattern `json:"exclude,omitempty"`
}

// ContentFilter selects content by name.
type ContentFilter struct {
	// exclude lists patterns for the names server/instructions, prompt/NAME, template/URI_TEMPLATE, view/URI and
	// skill/URI. The name resources stands for all plain resources and their templates.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([*]|resources$|server/(instructions$|[*])|(prompt|template|view|skill)/.)')",message="must be server/instructions or resources, or start with prompt/, template/, view/, skill/ or *"
	Exclude []Pattern `json:"exclude,omitempty"`

	// unlisted names views and skills that the server gives by their URIs and does not list, so that they can be reviewed.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=200
	// +kubebuilder:validation:items:MaxLength=2048
	// +kubebuilder:validation:items:XValidation:rule="self.startsWith('view/ui://') || self.startsWith('skill/') && self.contains(':')",message="must be view/ or skill/ and then a URI, as in view/ui://orders/chart.html"
	Unlisted []string `json:"unlisted,omitempty"`
}

// RuleName is the name of a rule that is not locked.
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:XValidation:rule="self in ['InvalidSchema', 'BreaksClients', 'HiddenCharacters', 'CredentialEchoed', 'AppOnlyToolRequiresHeaders', 'SensitiveHeader', 'FragileHeaderName', 'UnusualToolName', 'UnportableSchema', 'ModelIncompatible', 'InvalidAppResource', 'UnstableDefinition', 'DispatcherTool', 'HeaderNotEnforced', 'OrphanHeaderAccepted', 'HonestHeaderRejected', 'HeaderUnverified', 'RequiredOrphanHeaderAccepted', 'UnsafeIntegerAccepted', 'NoToolsListed', 'HiddenToolUnchecked', 'StandardHeadersNotEnforced', 'RepeatedHeaderAccepted', 'LegacyProtocolAccepted', 'Pinned']",message="this rule is locked or unknown; 'mcpadmit rules' lists the rules that take an override"
type RuleName string

// RuleOverride sets the action of one rule.
type RuleOverride struct {
	// name is a rule that is not locked.
	// +required
	Name RuleName `json:"name"`

	// action is what a finding of the rule does to its tool.
	// +required
	// +kubebuilder:validation:Enum=Exclude;Warn;Ignore
	Action string `json:"action"`

	// tools limits the override to these names. Without it, it applies to all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	Tools []Pattern `json:"tools,omitempty"`
}

// Probes configures the calls that test header enforcement.
type Probes struct {
	// enabled turns probes on. If it is false, no tools/call is sent,
	// and the rule HeaderUnverified fires for every tool that declares a header.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`

	// interval is how often an unchanged tool is probed again, from 5s to 720h.
	// +optional
	// +kubebuilder:default="6h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$') && duration(self) >= duration('5s') && duration(self) <= duration('720h')",message="must be a duration from 5s to 720h, such as 6h"
	Interval *metav1.Duration `json:"interval,omitempty"`
}

// HiddenTools says how to find the tools that the server does not list for spec.auth.
type HiddenTools struct {
	// declared lists hidden tools with their schemas.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=100
	Declared []DeclaredTool `json:"declared,omitempty"`

	// referenceAuth holds credentials that see more tools than spec.auth. They are used only for tools/list.
	// A tool is hidden if the server lists it for referenceAuth but not for spec.auth.
	// +optional
	ReferenceAuth *Auth `json:"referenceAuth,omitempty"`
}

// DeclaredTool is a tool that the server does not list.
type DeclaredTool struct {
	// name is the tool's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// inputSchema is the tool's schema, with its x-mcp-header annotations. The limits of a listed tool apply.
	// +required
	// +kubebuilder:pruning:PreserveUnknownFields
	InputSchema runtime.RawExtension `json:"inputSchema"`
}

// Approval keeps each new or changed tool out of the catalog until its digest is approved.
type Approval struct {
	// required admits a tool only if digests lists its digest under its name, and content only if content does.
	// +optional
	Required bool `json:"required,omitempty"`

	// digests maps a tool's name to the digests of its approved definitions. List both the old and
	// the new digest, so that the tool stays admitted during a rollout or a rollback. The digests that
	// mcpadmit approve writes hold for any order of required, enum and type.
	// +optional
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=5000
	Digests map[string]DigestList `json:"digests,omitempty"`

	// content is the same for content, by the names server/instructions, prompt/NAME, template/URI_TEMPLATE,
	// view/URI and skill/URI. Only a guard enforces it.
	// +optional
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=5000
	Content map[string]DigestList `json:"content,omitempty"`
}

// MaxDigestsPerTool is the bound of a DigestList.
const MaxDigestsPerTool = 16

// DigestList holds the approved definitions of one tool.
// +kubebuilder:validation:MaxItems=16
type DigestList []Digest
