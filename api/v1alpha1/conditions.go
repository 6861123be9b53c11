package v1alpha1

// Condition types.
const (
	ConditionReady              = "Ready"
	ConditionReachable          = "Reachable"
	ConditionToolsValid         = "ToolsValid"
	ConditionHeadersEnforced    = "HeadersEnforced"
	ConditionHiddenToolsGuarded = "HiddenToolsGuarded"
	ConditionReplicasAgree      = "ReplicasAgree"
	ConditionExported           = "Exported"
	ConditionGatewayVerified    = "GatewayVerified"
	ConditionReconciling        = "Reconciling"
	ConditionStalled            = "Stalled"
	// ConditionApprovalProtected is on an MCPPolicy that requires approval.
	ConditionApprovalProtected = "ApprovalProtected"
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
	ReasonExportConflict    = "ExportConflict"
	ReasonExportIncomplete  = "ExportIncomplete"
	ReasonExportNotAccepted = "ExportNotAccepted"
	ReasonExportNotAttached = "ExportNotAttached"
	ReasonCRDMissing        = "CRDMissing"
)

// Reasons of an MCPPolicy's conditions.
const (
	ReasonCompiled            = "Compiled"
	ReasonInvalidPolicy       = "InvalidPolicy"
	ReasonApproveVerbRequired = "ApproveVerbRequired"
	ReasonEditorsCanApprove   = "EditorsCanApprove"
	ReasonAdmissionUnreadable = "AdmissionPoliciesUnreadable"
)

// ReasonOverrideOverruled is the reason of a warning in status.warnings: an MCPPolicy is stricter than the backend's spec.
const ReasonOverrideOverruled = "OverrideOverruled"
