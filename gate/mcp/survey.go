package mcp

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
	"touba/internal/lazy"
	"touba/internal/mcpdef"
)

// These limit one list of a server, so that an endless list cannot fill the memory.
const (
	maxPages = 100
	maxItems = 10_000
)

// itemName is what MCP allows a tool to be called. It applies to prompts too, so that a policy can name each one.
var itemName = lazy.Regexp(`^[A-Za-z0-9_.-]{1,128}$`)

// survey asks a server for all that it offers.
func (s *server) survey(ctx context.Context) (*mcpdef.Server, error) {
	handshake := s.session.InitializeResult()
	found := &mcpdef.Server{Client: s.clientCapabilities, Instructions: handshake.Instructions}
	if handshake.Capabilities == nil {
		return found, nil
	}
	found.HasResources = handshake.Capabilities.Resources != nil
	for _, list := range []struct {
		offered             bool
		method, key, nameBy string
		into                *map[string]mcpdef.Definition
	}{
		{handshake.Capabilities.Tools != nil, "tools/list", "tools", "name", &found.Tools},
		{handshake.Capabilities.Prompts != nil, "prompts/list", "prompts", "name", &found.Prompts},
		{found.HasResources, "resources/templates/list", "resourceTemplates", "uriTemplate", &found.Templates},
	} {
		if !list.offered {
			continue
		}
		items, err := s.list(ctx, list.method, list.key)
		if err != nil {
			return nil, err
		}
		*list.into = map[string]mcpdef.Definition{}
		for _, item := range items {
			definition, _ := item.(map[string]any)
			name, _ := definition[list.nameBy].(string)
			if name == "" || (*list.into)[name] != nil || list.nameBy == "name" && !itemName().MatchString(name) {
				return nil, s.badList(list.method, "the name %.200q is missing, is there twice, or has more than letters, digits, `_`, `.` and `-`", s.mask(name))
			}
			(*list.into)[name] = definition
		}
	}
	// Definitions are written to the lock and shown to agents.
	if handle := s.launcher.Secrets.Find(found); handle != "" {
		return nil, diag.Errorf(errcode.SecretValueInResult, "what the MCP server %s says of itself holds the value of the secret %s", s.name, handle).
			Hintf("have the server use the secret, and not show it")
	}
	return found, nil
}

// list returns the items on all pages of a list. A server that does not know the method has none.
func (s *server) list(ctx context.Context, method, key string) (items []any, err error) {
	params := map[string]any{}
	for range maxPages {
		a, err := s.request(ctx, method, jsonenc.Must(params), s.listTimeout)
		switch {
		case err != nil:
			return nil, err
		case a.refusal != nil && a.refusal.Code == jsonrpc.CodeMethodNotFound:
			return items, nil
		case a.refusal != nil:
			return nil, s.badList(method, "it says: %.500s", s.mask(a.refusal.Message))
		}
		page, ok := a.fields[key].([]any)
		items = append(items, page...)
		if !ok || len(items) > maxItems {
			return nil, s.badList(method, "%q is not a list of at most %d items", key, maxItems)
		}
		cursor := a.fields["nextCursor"]
		if cursor == nil || cursor == "" {
			return items, nil
		}
		params["cursor"] = cursor
	}
	return nil, s.badList(method, "it has more than %d pages", maxPages)
}

func (s *server) badList(method, format string, args ...any) error {
	return diag.Errorf(errcode.McpProtocolError, "the MCP server %s gave no valid answer to %s", s.name, method).
		Notef(diag.Place{}, format, args...).Hintf("report this to the server's maintainers")
}
