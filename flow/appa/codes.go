package appa

import "touba/internal/diag"

// The errors, which fail the load.
const (
	codeUnreadable  diag.Code = "PolicyUnreadable"
	codeSyntax      diag.Code = "PolicySyntaxError"
	codeVersion     diag.Code = "PolicyVersionUnsupported"
	codeKeyUnknown  diag.Code = "PolicyKeyUnknown"
	codeUnsupported diag.Code = "PolicyKeyUnsupported"
	codeInvalid     diag.Code = "PolicyValueInvalid"
	codeUndeclared  diag.Code = "PolicyNameUndeclared"
	codeDuplicate   diag.Code = "PolicyNameRepeated"
	codeBinding     diag.Code = "PolicyBindingInvalid"
	codeInclude     diag.Code = "PolicyIncludeInvalid"
	codeTooManyWays diag.Code = "PolicyTooManyPlans"
)

// The warnings.
const (
	codeSilent      diag.Code = "PolicyPartSilent"
	codeIdle        diag.Code = "PolicyPartUnused"
	codeMisleading  diag.Code = "PolicyValueMisleading"
	codeShadowed    diag.Code = "ContractShadowed"
	codeNeverPasses diag.Code = "ContractNeverPasses"
)
