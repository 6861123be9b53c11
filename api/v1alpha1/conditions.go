package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Condition types.
const (
	ConditionReady              = "Ready"
	ConditionReachable          = "Reachable"
	ConditionToolsValid         = "ToolsValid"
	ConditionHeadersEnforced    = "HeadersEnforced"
	ConditionHiddenToolsGuarded = "HiddenToolsGuarded"
	ConditionReplicasAgree      = "ReplicasAgree"
	ConditionGuardReady         = "GuardReady"
	ConditionExported           = "Exported"
	ConditionGatewayVerified    = "GatewayVerified"
	ConditionReconciling        = "Reconciling"
	ConditionStalled            = "Stalled"
	// ConditionApprovalProtected is on an MCPPolicy that requires approval.
	ConditionApprovalProtected = "ApprovalProtected"
	// ConditionUnusedExceptions is on an MCPPolicy while an exception names a backend that it does not govern.
	ConditionUnusedExceptions = "UnusedExceptions"
)

// Condition reasons. The names of rules and of listing failures are reasons too.
const (
	ReasonPending         = "Pending"
	ReasonChecking        = "Checking"
	ReasonProbing         = "Probing"
	ReasonRetrying        = "Retrying"
	ReasonSuspended       = "Suspended"
	ReasonTerminating     = "Terminating"
	ReasonPublished       = "CatalogPublished"
	ReasonNoToolsAdmitted = "NoToolsAdmitted"
	ReasonCatalogConflict = "CatalogConflict"
	ReasonCatalogTooLarge = "CatalogTooLarge"
	ReasonWriteFailed     = "WriteFailed"

	ReasonListed      = "Listed"
	ReasonUnreachable = "Unreachable"

	ReasonAllValid          = "AllValid"
	ReasonAllEnforced       = "AllEnforced"
	ReasonNoHeadersDeclared = "NoHeadersDeclared"
	ReasonProbesOverdue     = "ProbesOverdue"
	ReasonProbeMayHaveRun   = "ProbeMayHaveRun"

	ReasonNoHiddenTools       = "NoHiddenToolsKnown"
	ReasonReferenceAuthFailed = "ReferenceAuthFailed"

	ReasonAllAgree           = "AllAgree"
	ReasonListsDiffer        = "ListsDiffer"
	ReasonVerdictsDiffer     = "VerdictsDiffer"
	ReasonReplicasNotVisible = "ReplicasNotVisible"
	ReasonPodsUnreachable    = "PodsUnreachable"
	ReasonUnknownEndpoints   = "UnknownEndpoints"

	ReasonExported          = "Exported"
	ReasonSettling          = "Settling"
	ReasonExportNotAllowed  = "ExportNotAllowed"
	ReasonExportForbidden   = "ExportForbidden"
	ReasonExportFrozen      = "ExportFrozen"
	ReasonExportConflict    = "ExportConflict"
	ReasonExportIncomplete  = "ExportIncomplete"
	ReasonExportNotAccepted = "ExportNotAccepted"
	ReasonExportNotAttached = "ExportNotAttached"
	ReasonCRDMissing        = "CRDMissing"
)

// IsPublished reports whether a backend's Ready condition, which may be nil, says that its catalog is up to date.
// Ready=True alone does not say that: a suspended backend is Ready too, so that Flux does not wait for it.
func IsPublished(ready *metav1.Condition) bool {
	return ready != nil && ready.Reason == ReasonPublished
}

// Reasons of an MCPPolicy's conditions.
const (
	ReasonCompiled            = "Compiled"
	ReasonInvalidPolicy       = "InvalidPolicy"
	ReasonApproveVerbRequired = "ApproveVerbRequired"
	ReasonEditorsCanApprove   = "EditorsCanApprove"
	ReasonAdmissionUnreadable = "AdmissionPoliciesUnreadable"

	ReasonBackendNotFound      = "BackendNotFound"
	ReasonNamespaceNotFound    = "NamespaceNotFound"
	ReasonNamespaceNotSelected = "NamespaceNotSelected"
)

// ReasonOverrideOverruled is the reason of a warning in status.warnings:
// an MCPPolicy is stricter than the backend's spec.
const ReasonOverrideOverruled = "OverrideOverruled"
