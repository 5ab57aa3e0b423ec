package main

import "touba/internal/diag"

const (
	codeSecretUnlocked diag.Code = "SecretNeedsNewLock"
	codeLockNotFound   diag.Code = "SupplyChainLockNotFound"
	codeKeyExists      diag.Code = "SupplyChainKeyExists"
)
