package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Bounds of the lists in a status.
const (
	MaxStatusEntries = 100
	MaxRecentChanges = 20
)

// MCPBackendStatus is what the last check found.
type MCPBackendStatus struct {
	// observedGeneration is the generation that this status describes, or -1 before the first.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions are Ready, Reachable, ToolsValid, HeadersEnforced, HiddenToolsGuarded, ReplicasAgree
	// and, where they apply, GuardReady, Exported, GatewayVerified, Reconciling and Stalled.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// protocolVersion is the MCP version of the last listing.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	ProtocolVersion string `json:"protocolVersion,omitempty"`

	// server is what the server calls itself.
	// +optional
	Server *ServerInfo `json:"server,omitempty"`

	// replicas describes the pods behind a Service. For any other URL, it is set only if replicas list different tools.
	// +optional
	Replicas *ReplicasStatus `json:"replicas,omitempty"`

	// tools counts the tools of the last listing.
	// +optional
	Tools *ToolCounts `json:"tools,omitempty"`

	// content counts the instructions, prompts, templates, views and skills, if the server has any.
	// +optional
	Content *ToolCounts `json:"content,omitempty"`

	// policies are the MCPPolicies that govern the backend.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Policies []AppliedPolicy `json:"policies,omitempty"`

	// excludedTools gives the main reason for each exclusion, the tools with a fault first.
	// It has at most 100 entries; kubectl mcpadmit why shows all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	ExcludedTools []ToolFinding `json:"excludedTools,omitempty"`

	// excludedContent is the same for content.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	ExcludedContent []ToolFinding `json:"excludedContent,omitempty"`

	// guardedTools gives the main reason why each of at most 100 tools is safe only behind the guard.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	GuardedTools []ToolFinding `json:"guardedTools,omitempty"`

	// warnings are findings that exclude nothing. Those about the whole backend come first, and have no name.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Warnings []ToolFinding `json:"warnings,omitempty"`

	// hiddenTools are the known hidden tools that declare headers, the unguarded first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	HiddenTools []HiddenToolStatus `json:"hiddenTools,omitempty"`

	// recentChanges are the last changes to tools, content and their verdicts, the newest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	RecentChanges []ToolChange `json:"recentChanges,omitempty"`

	// catalog has the name and digest of the published catalog, by which the operator detects edits to it.
	// It is absent while a catalog that was restored from a backup awaits its first check.
	// +optional
	Catalog *CatalogStatus `json:"catalog,omitempty"`

	// guard describes the guard that the operator runs.
	// +optional
	Guard *GuardStatus `json:"guard,omitempty"`

	// gateways gives the state of each exported object.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Gateways []GatewayStatus `json:"gateways,omitempty"`

	// verify gives what each gateway of spec.verify serves.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4
	Verify []VerificationStatus `json:"verify,omitempty"`

	// firstSuccessTime is when the first check finished. It starts again if the catalog can no longer be trusted.
	// +optional
	FirstSuccessTime *metav1.Time `json:"firstSuccessTime,omitempty"`

	// lastSuccessTime is when a listing last succeeded. To save writes, it can be up to 30 minutes behind.
	// +optional
	LastSuccessTime *metav1.Time `json:"lastSuccessTime,omitempty"`

	// lastProbeTime is when a probe last reached a verdict.
	// +optional
	LastProbeTime *metav1.Time `json:"lastProbeTime,omitempty"`

	// lastHandledRequestedAt is the last value of the annotation mcpadmit.dev/requested-at that a check has handled.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	LastHandledRequestedAt string `json:"lastHandledRequestedAt,omitempty"`

	// probe is the operator's record of what it has probed, so that a restart repeats nothing.
	// +optional
	Probe ProbeStatus `json:"probe,omitzero"`
}

// ServerInfo is what a server calls itself.
type ServerInfo struct {
	// name is the server's name.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name,omitempty"`

	// version is the server's version.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Version string `json:"version,omitempty"`
}

// ToolCounts counts the tools of a listing, or its content. Identical copies count once.
type ToolCounts struct {
	// listed is the sum of admitted, guarded and excluded.
	Listed int32 `json:"listed"`
	// admitted counts the tools that every reader of the catalog may serve.
	Admitted int32 `json:"admitted"`
	// guarded counts the tools that only the guard serves.
	// +optional
	Guarded int32 `json:"guarded"`
	// pinned counts the guarded tools that are served with their approved definition, while a new one awaits approval.
	// +optional
	Pinned int32 `json:"pinned,omitempty"`
	// excluded counts the others, held tools among them.
	Excluded int32 `json:"excluded"`
	// held counts the excluded tools that only await approval.
	// +optional
	Held int32 `json:"held"`
	// warned counts the admitted tools that have a warning.
	Warned int32 `json:"warned"`
}

// InService counts the tools that a caller gets through the guard.
func (c ToolCounts) InService() int32 { return c.Admitted + c.Guarded }

// ToolFinding is one rule that fired.
type ToolFinding struct {
	// name is the tool's name, with invisible characters spelled out.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name,omitempty"`

	// reason is the rule.
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`

	// policy is the MCPPolicy that the finding comes from, if any.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Policy string `json:"policy,omitempty"`

	// pointer is the place, as a JSON Pointer into the tool.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Pointer string `json:"pointer,omitempty"`

	// message gives the problem and its fix.
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message"`

	// fix says what to change. The message ends with the same words.
	// +optional
	// +kubebuilder:validation:MaxLength=320
	Fix string `json:"fix,omitempty"`

	// digest identifies the tool's definition.
	// +optional
	Digest Digest `json:"digest,omitempty"`
}

// HiddenToolStatus is the verdict on a hidden tool.
type HiddenToolStatus struct {
	// name is the tool's name.
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// enforcement says whether the server checks the tool's headers on calls with the credentials in spec.auth.
	// +kubebuilder:validation:Enum=Enforced;NotEnforced;Unverified
	Enforcement string `json:"enforcement"`

	// reason is the rule that fired, unless the tool is enforced.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason,omitempty"`

	// message gives the problem and its fix.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`

	// fix says what to change. The message ends with the same words.
	// +optional
	// +kubebuilder:validation:MaxLength=320
	Fix string `json:"fix,omitempty"`
}

// ChangeType is what happened to a tool.
// +kubebuilder:validation:Enum=Added;Changed;Excluded;Guarded;Readmitted;Removed
type ChangeType string

// What can happen to a tool.
const (
	ToolAdded      ChangeType = "Added"
	ToolChanged    ChangeType = "Changed"
	ToolExcluded   ChangeType = "Excluded"
	ToolGuarded    ChangeType = "Guarded"
	ToolReadmitted ChangeType = "Readmitted"
	ToolRemoved    ChangeType = "Removed"
)

// ToolChange is one change to a tool or its verdict.
type ToolChange struct {
	// time is when the change was seen.
	Time metav1.Time `json:"time"`

	// name is the tool's name.
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// change is what happened. Removed means that the tool vanished from the listing.
	Change ChangeType `json:"change"`

	// reason is the rule, for a tool that is excluded or guarded.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason,omitempty"`

	// classes names those of a changed definition, such as "Breaking, Text", if the old one was at hand.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Classes string `json:"classes,omitempty"`

	// digest identifies the tool's definition.
	// +optional
	Digest Digest `json:"digest,omitempty"`
}

// CatalogStatus identifies the published catalog.
type CatalogStatus struct {
	// name is the ConfigMap's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// digest covers the ConfigMap's whole payload. One that does not match is not trusted.
	Digest Digest `json:"digest"`

	// nextDigest is set while the ConfigMap is being replaced, so that a crash at that moment loses nothing.
	// +optional
	NextDigest Digest `json:"nextDigest,omitempty"`
}

// ProbeStatus records the progress of probing. Where pods are checked one by one, it covers the oldest revision.
type ProbeStatus struct {
	// subject is a hash of the URL, the server's identity, the pods' revision and the versions of the Secrets.
	// When it changes, all tools are probed again.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Subject string `json:"subject,omitempty"`

	// revision names the revision of pods that this record is about. It is empty for a URL.
	// +optional
	// +kubebuilder:validation:MaxLength=272
	Revision string `json:"revision,omitempty"`

	// request is a hash of the last value of the annotation mcpadmit.dev/requested-at that the probes have handled.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Request string `json:"request,omitempty"`

	// roundStartTime is when the last round began. A round probes every tool that declares a header.
	// +optional
	RoundStartTime *metav1.Time `json:"roundStartTime,omitempty"`

	// roundOpen is true until that round has finished. A restart of the manager starts an open round again.
	// +optional
	RoundOpen bool `json:"roundOpen,omitempty"`

	// failingSince is set while the round makes no progress.
	// +optional
	FailingSince *metav1.Time `json:"failingSince,omitempty"`

	// repeatTimes are when the round is repeated, to confirm a change.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2
	RepeatTimes []metav1.Time `json:"repeatTimes,omitempty"`

	// resting lists the tools whose probe got one unexpected reply, which may mean that the tool ran.
	// Each is tried once more.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Resting []SuspectTool `json:"resting,omitempty"`

	// quarantined lists the tools whose probes got an unexpected reply twice, so that they may have run.
	// They are not probed until the annotation mcpadmit.dev/requested-at has a new value.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Quarantined []SuspectTool `json:"quarantined,omitempty"`

	// halt is set if a probe returned a result from a real tool, which may have run.
	// No tool is probed until the annotation mcpadmit.dev/requested-at has a new value.
	// +optional
	Halt *ProbeHalt `json:"halt,omitempty"`
}

// SuspectTool is a tool that a probe may have run.
type SuspectTool struct {
	// name is the tool's name.
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// since is when the reply came.
	Since metav1.Time `json:"since"`

	// reply describes the unexpected reply.
	// +kubebuilder:validation:MaxLength=256
	Reply string `json:"reply"`

	// trait names the probe, if it was one whose result applies to all tools: OrphanHeader,
	// RepeatedHeader or UnsafeInteger.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	Trait string `json:"trait,omitempty"`

	// revision names the revision of the pod that gave the reply. It is empty for a URL.
	// +optional
	// +kubebuilder:validation:MaxLength=272
	Revision string `json:"revision,omitempty"`
}

// ProbeHalt stops all probing until the requested-at annotation has a new value.
type ProbeHalt struct {
	// name is the tool that may have run.
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// generation is the backend's metadata.generation when probing stopped.
	Generation int64 `json:"generation"`

	// revision names the revision of the pod that gave the result. It is empty for a URL.
	// +optional
	// +kubebuilder:validation:MaxLength=272
	Revision string `json:"revision,omitempty"`
}
