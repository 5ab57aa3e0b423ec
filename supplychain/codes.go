package supplychain

import "touba/internal/diag"

// Defects of the lock itself.
const (
	codeLockMissing         diag.Code = "SupplyChainLockMissing"
	codeLockInvalid         diag.Code = "SupplyChainLockInvalid"
	codeSchemaMismatch      diag.Code = "SupplyChainLockSchemaMismatch"
	codeLockOutdated        diag.Code = "SupplyChainLockOutdated"
	codeLockUnwritable      diag.Code = "SupplyChainLockUnwritable"
	codeDigestMissing       diag.Code = "SupplyChainDigestMissing"
	codeDigestUnsupported   diag.Code = "SupplyChainDigestUnsupported"
	codeAuthorityMismatch   diag.Code = "SupplyChainAuthorityMismatch"
	codeProvenanceInvalid   diag.Code = "SupplyChainProvenanceInvalid"
	codeEntryDuplicate      diag.Code = "HandlerEntryDuplicate"
	codeLockEntryInvalid    diag.Code = "HandlerLockEntryInvalid"
	codeHandlerPathInvalid  diag.Code = "HandlerPathInvalid"
	codePackageInvalid      diag.Code = "HandlerPackageInvalid"
	codePackageUnsupported  diag.Code = "HandlerPackageUnsupported"
	codePackageRootInvalid  diag.Code = "HandlerPackageRootInvalid"
	codeEntrypointUntracked diag.Code = "HandlerPackageEntrypointUntracked"
)

// Drift of the program, the manifest and the bindings.
const (
	codeDigestMismatch      diag.Code = "SupplyChainDigestMismatch"
	codePathMismatch        diag.Code = "SupplyChainArtifactPathMismatch"
	codeAirChanged          diag.Code = "AirChanged"
	codeManifestChanged     diag.Code = "ManifestChanged"
	codeSourceChanged       diag.Code = "SourceChanged"
	codeSourceMissing       diag.Code = "SourceMissing"
	codeSourceAdded         diag.Code = "SourceAdded"
	codeSourceAirMismatch   diag.Code = "SourceAirMismatch"
	codePolicyChanged       diag.Code = "PolicyChanged"
	codePolicyMissing       diag.Code = "PolicyMissing"
	codePolicyAdded         diag.Code = "PolicyAdded"
	codeCommandChanged      diag.Code = "HandlerCommandChanged"
	codeArgsChanged         diag.Code = "HandlerArgsChanged"
	codeCwdChanged          diag.Code = "HandlerCwdChanged"
	codeLockEntryMissing    diag.Code = "HandlerLockEntryMissing"
	codeEntryUnknownTool    diag.Code = "HandlerEntryUnknownTool"
	codeHandlerPathMismatch diag.Code = "HandlerPathMismatch"
	codeEntrypointMismatch  diag.Code = "HandlerPackageEntrypointMismatch"
)

// Drift of the handlers' files and runtime.
const (
	codeHandlerChanged     diag.Code = "HandlerChanged"
	codeHandlerMissing     diag.Code = "HandlerMissing"
	codeFileChanged        diag.Code = "HandlerPackageFileChanged"
	codeFileMissing        diag.Code = "HandlerPackageFileMissing"
	codeFileAdded          diag.Code = "HandlerPackageFileAdded"
	codeFileInvalid        diag.Code = "HandlerPackageFileInvalid"
	codePackageRootMissing diag.Code = "HandlerPackageRootMissing"
	codeArtifactChanged    diag.Code = "HandlerDependencyArtifactChanged"
	codeArtifactMissing    diag.Code = "HandlerDependencyArtifactMissing"
	codeArtifactAdded      diag.Code = "HandlerDependencyArtifactAdded"
	codeArtifactInvalid    diag.Code = "HandlerDependencyArtifactInvalid"
	codeCommandUnavailable diag.Code = "HandlerCommandUnavailable"
	codeInterpreterChanged diag.Code = "HandlerInterpreterChanged"
	codeInstalledChanged   diag.Code = "HandlerInstalledFileChanged"
	codeInstalledMissing   diag.Code = "HandlerInstalledFileMissing"
	codeInstalledAdded     diag.Code = "HandlerInstalledFileAdded"
	codeNotInstalled       diag.Code = "HandlerDependenciesNotInstalled"
	codeCodeUnpinned       diag.Code = "HandlerCodeUnpinned"
	codeSnapshotFailed     diag.Code = "HandlerSnapshotFailed"
)

// Drift of where the secrets come from.
const (
	codeSecretChanged   diag.Code = "SecretOriginChanged"
	codeSecretAdded     diag.Code = "SecretOriginAdded"
	codeSecretsUnpinned diag.Code = "SecretsFileUnpinned"
	codeSecretsAbsent   diag.Code = "SecretsFileAbsent"
)

// Warnings and notes.
const (
	codeSDKUnknown      diag.Code = "HandlerSdkUnknown"
	codeSDKUnsupported  diag.Code = "HandlerSdkUnsupported"
	codePackageUnknown  diag.Code = "HandlerPackageUnknown"
	codeNotReproducible diag.Code = "HandlerBuildNotReproducible"
)

// Reviews and signatures.
const (
	codeReviewNotApproved  diag.Code = "SupplyChainReviewNotApproved"
	codeReviewMissing      diag.Code = "SupplyChainReviewMissing"
	codeReviewRejected     diag.Code = "SupplyChainReviewRejected"
	codeReviewInvalid      diag.Code = "SupplyChainReviewInvalid"
	codeEvidenceChanged    diag.Code = "SupplyChainReviewEvidenceChanged"
	codeEvidenceMissing    diag.Code = "SupplyChainReviewEvidenceMissing"
	codeEvidenceInvalid    diag.Code = "SupplyChainReviewEvidenceInvalid"
	codeSignatureUnchecked diag.Code = "SupplyChainSignatureNotChecked"
	codeSignatureMissing   diag.Code = "SupplyChainSignatureMissing"
	codeSignatureInvalid   diag.Code = "SupplyChainSignatureInvalid"
	codeSignerInvalid      diag.Code = "SupplyChainSignerInvalid"
	codeSigningFailed      diag.Code = "SupplyChainSigningFailed"
)

// Demands of the profile prod.
const (
	codeLockRequired      diag.Code = "HardenedSupplyChainEvidenceRequired"
	codeSignatureRequired diag.Code = "HardenedSignatureRequired"
	codeRuntimeRequired   diag.Code = "HardenedRuntimePinsRequired"
	codeSandboxRequired   diag.Code = "HardenedSandboxBindingRequired"
	codeEntriesRequired   diag.Code = "HardenedEntriesRequired"
	codeBudgetRequired    diag.Code = "HardenedBudgetRequired"
)
