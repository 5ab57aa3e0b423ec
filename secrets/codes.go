package secrets

import "touba/internal/diag"

const (
	codeInvalid     diag.Code = "SecretsInvalid"
	codeNotResolved diag.Code = "SecretNotResolved"
	codeRevoked     diag.Code = "SecretHandleRevoked"
	codeExpired     diag.Code = "SecretHandleExpired"
	codeUnpinned    diag.Code = "SecretOriginUnpinned"
	codeUnknown     diag.Code = "SecretHandleUnknown"
	codeUnwritable  diag.Code = "SecretStoreUnwritable"
)
