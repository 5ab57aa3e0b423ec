package access

import (
	"net"
	"os"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// TokenVariable is the environment variable that may hold a guard's token.
const TokenVariable = "TOUBA_GUARD_TOKEN"

const minTokenLength = 16

// ReadToken returns a guard's token from a file, or from [TokenVariable] if path is empty.
// name is the file as the user wrote it. The token is empty only if neither is given.
//
// A token that is given and blank is refused, so that an unset variable in a script does not open the guard.
// A short one is refused because it could be guessed.
func ReadToken(path, name string) (string, error) {
	token, given := os.LookupEnv(TokenVariable)
	source := "$" + TokenVariable
	if path != "" {
		data, err := files.Read(path, 4096)
		if err != nil {
			return "", diag.Errorf(errcode.GuardTokenInvalid, "cannot read it: %v", files.Cause(err)).In(name).Hintf("check its path and its permissions")
		}
		data, _ = files.Text(data) // The check below refuses all but ASCII.
		token, given, source = string(data), true, name
	}
	token = strings.TrimSpace(token)
	if given && (len(token) < minTokenLength || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })) {
		return "", diag.Errorf(errcode.GuardTokenInvalid, "the token in %s is not one word of at least %d ASCII characters", source, minTokenLength).
			Hintf("make one with `openssl rand -hex 32`")
	}
	return token, nil
}

// Listen opens a guard's port. An address that other machines can reach needs a token,
// and is refused before it is bound. Even with a token it gets a warning, since the guard has no TLS.
func Listen(address, token string, warn func(...*diag.Diagnostic)) (net.Listener, error) {
	failed := func(err error) error {
		return diag.Errorf(errcode.ServeFailed, "%v", err).Hintf("give --listen a free address, such as 127.0.0.1:8788")
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, failed(err)
	case resolved.IP.IsLoopback():
	case token == "":
		return nil, diag.Errorf(errcode.GuardTokenInvalid, "other machines can reach %s, so the guard needs a token", address).
			Hintf("give --token-file or set %s, or listen on 127.0.0.1", TokenVariable)
	default:
		warn(diag.Warningf(errcode.ServeExposed, "other machines can reach %s, and the guard speaks no TLS", address).
			Hintf("put a proxy with TLS in front of it: the token, arguments and results travel in clear"))
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, failed(err)
	}
	return listener, nil
}
