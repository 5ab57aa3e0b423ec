package main

import "touba/internal/diag"

const (
	codeArgumentsInvalid diag.Code = "ArgumentsInvalid"
	codeFileUnwritable   diag.Code = "FileUnwritable"
	codeAirUnreadable    diag.Code = "AirUnreadable"
	codeAirTooLarge      diag.Code = "AirTooLarge"
	codeSecretInFile     diag.Code = "SecretValueInProgram"
	codeSecretShort      diag.Code = "SecretValueShort"
	codeListenFailed     diag.Code = "ServeFailed"
	codeListenExposed    diag.Code = "ServeExposed"
	codeProjectExists    diag.Code = "ProjectExists"
	codeProjectInvalid   diag.Code = "ProjectInvalid"
	codeSandboxBroken    diag.Code = "HandlerSandboxUnavailable"
)
