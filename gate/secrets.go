package gate

import (
	"context"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace/event"
)

// The reason that the trace gives for each way in which a handle is unusable.
var unusable = map[diag.Code]string{errcode.SecretHandleRevoked: "revoked", errcode.SecretHandleExpired: "expired"}

func (p *passage) checkSecrets(context.Context) error {
	for _, handle := range p.Tool.Secrets {
		if !slices.Contains(p.binding.Secrets, handle) {
			p.refuseSecrets("binding_secret_missing", handle)
			return diag.Errorf(errcode.SecretRequiredButNotBound, "%s needs the secret %s, which its binding does not list", p.Tool.Ref.Name(), handle).
				At(p.bindingPlace("secrets")).Hintf(`add %q to its "secrets"`, handle)
		}
	}
	if err := p.resolveSecrets(); err != nil {
		return err
	}
	for _, handle := range p.Tool.Secrets {
		if p.Agent != nil && !slices.Contains(p.Manifest.AgentSecrets[p.Agent.Ref], handle) {
			p.refuseSecrets("agent_scope_missing", handle)
			return diag.Errorf(errcode.SecretNotGrantedToAgent, "%s needs the secret %s, which is outside the scope of the agent %s", p.Tool.Ref.Name(), handle, p.Agent.Ref.Name()).
				At(p.Manifest.Place("agent_secret_scopes", string(p.Agent.Ref))).
				Hintf(`if the agent should have it, add %q under %q in "agent_secret_scopes"`, handle, p.Agent.Ref)
		}
	}
	return nil
}

// resolveSecrets reads each value as it is now, so that a revocation bites at the next call.
func (p *passage) resolveSecrets() error {
	for _, handle := range p.Tool.Secrets {
		value, err := p.Secrets.Resolve(handle)
		if err != nil {
			reason, known := unusable[diag.From(err, errcode.ToolHandlerProcessError).Code]
			if !known {
				reason = "unresolved"
			}
			p.refuseSecrets(reason, handle)
			return diag.From(err, errcode.ToolHandlerProcessError)
		}
		p.values = append(p.values, value)
	}
	return nil
}

// environment returns a variable for each secret. A handle that a loader or an
// interpreter obeys is refused, since its value could choose code that no lock pins.
func (p *passage) environment() (env []string, err error) {
	for i, handle := range p.Tool.Secrets {
		if obeyed(handle) {
			return nil, diag.Errorf(errcode.HandlerSandboxEnvironmentInvalid, "the handle %s is also a variable that changes how a process runs", handle).
				Hintf("give the secret another handle")
		}
		env = append(env, handle+"="+p.values[i].Reveal())
	}
	return env, nil
}

// obeyed reports whether a loader or an interpreter obeys the variable of that name.
func obeyed(name string) bool {
	return slices.Contains(obeyedNames, name) || slices.ContainsFunc(obeyedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

var (
	obeyedPrefixes = []string{"LD_", "DYLD_", "PYTHON", "GCONV_", "GLIBC_", "SSL_CERT_", "GIT_CONFIG"}
	obeyedNames    = []string{
		"PATH", "HOME", "TMPDIR", "ENV", "BASH_ENV", "IFS", "VIRTUAL_ENV", "NODE_OPTIONS", "NODE_PATH", "NODE_EXTRA_CA_CERTS", "NODE_USE_ENV_PROXY",
		"OPENSSL_CONF", "PERL5OPT", "PERL5LIB", "RUBYOPT", "RUBYLIB", "JAVA_TOOL_OPTIONS", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
	}
)

// checkArgumentsForSecrets looks at all that the handler is given outside its environment.
func (p *passage) checkArgumentsForSecrets(context.Context) error {
	given := []any{p.binding.Handler.Args}
	for _, value := range p.arguments {
		given = append(given, value)
	}
	if c := p.binding.Configuration; c != nil {
		given = append(given, c.Values)
	}
	if handle := p.Secrets.Find(given); handle != "" {
		return diag.Errorf(errcode.SecretValueInToolArguments, "the arguments or the configuration of %s hold the value of the secret %s", p.Tool.Ref.Name(), handle).
			Hintf("a handler gets a secret from its environment: declare `secrets %s` on the tool", handle)
	}
	return nil
}

func (p *passage) refuseSecrets(reason string, handles ...string) {
	for _, handle := range handles {
		p.record(event.SecretHandleRefused.With(event.Secret{Handle: handle, Reason: reason}))
	}
}
