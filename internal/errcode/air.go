package errcode

import "touba/internal/diag"

// The codes under "Errors in AIR and JSON" in docs/errors/air.md.
const (
	AirUnreadable diag.Code = "AirUnreadable"
	AirInvalid    diag.Code = "AirInvalid"
	AirTooLarge   diag.Code = "AirTooLarge"
)
