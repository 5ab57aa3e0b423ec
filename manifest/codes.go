package manifest

import "touba/internal/diag"

// Defects of the files.
const (
	codeInvalid              diag.Code = "ManifestInvalid"
	codeFieldUnknown         diag.Code = "ManifestFieldUnknown"
	codeReviewRequired       diag.Code = "ToolBindingReviewRequired"
	codeConfigurationInvalid diag.Code = "HandlerConfigurationInvalid"
	codeSecretsInvalid       diag.Code = "SecretsInvalid"
	codeProjectInvalid       diag.Code = "ProjectInvalid"
	codeProjectListInvalid   diag.Code = "ProjectListInvalid"
	codeServerUnknown        diag.Code = "McpServerUnknown"
	codeProviderInvalid      diag.Code = "DecisionProviderInvalid"
)

// Needs of a tool that the manifest does not cover.
const (
	codeManifestMissing      diag.Code = "ToolBindingManifestMissing"
	codeBindingMissing       diag.Code = "ToolBindingMissing"
	codeMemoryBindingMissing diag.Code = "MemoryBindingMissing"
	codeNotGranted           diag.Code = "ToolCapabilityNotGranted"
	codeSecretGrantMissing   diag.Code = "SecretReadGrantMissing"
	codeMemoryGrantMissing   diag.Code = "MemoryGrantMissing"
	codeConstraintViolation  diag.Code = "ToolPayloadConstraintViolation"
)

// Bindings that a flow contract cannot hold.
const (
	codeFlowUnconfined diag.Code = "FlowBindingUnconfined"
	codeFlowIncomplete diag.Code = "FlowContractIncomplete"
)

// Handlers that cannot be given a policy.
const (
	codeSandboxGrantMissing diag.Code = "HandlerSandboxGrantMissing"
	codeUnsupportedPolicy   diag.Code = "HandlerSandboxUnsupportedPolicy"
	codeHandlerMissing      diag.Code = "HandlerMissing"
	codeHandlerPathInvalid  diag.Code = "HandlerPathInvalid"
	codeCommandUnpinned     diag.Code = "McpCommandUnpinned"
	codeProcessError        diag.Code = "ToolHandlerProcessError"
)

// Warnings.
const (
	codeUnconfined    diag.Code = "HandlerUnconfined"
	codeGrantUnused   diag.Code = "GrantNotRequired"
	codeNetworkOpen   diag.Code = "NetworkUnrestricted"
	codeBindingUnused diag.Code = "BindingWithoutTool"
	codeCodeShadowed  diag.Code = "HandlerCodeBesideData"
)
