package gateway

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"touba/flow"
	"touba/gate"
	mcpclient "touba/gate/mcp"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
)

// listResources is a guarded call to each server, since the names of resources are data. Clients list resources
// without being asked to, so a blocked server is left out and causes no error.
func (s *session) listResources(ctx context.Context) mcp.Result {
	entries := slices.DeleteFunc(s.catalogue(ctx), func(e entry) bool { return e.late || !e.Pinned.HasResources })
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	outcomes := make([]outcome, len(entries))
	var asking sync.WaitGroup
	for i, e := range entries {
		asking.Go(func() { outcomes[i] = s.forward(ctx, gate.Forwarded{Server: e.name, Method: mcpclient.ListResources}) })
	}
	asking.Wait()

	all, listed := []any{}, map[string][]string{}
	for i, e := range entries {
		o := outcomes[i]
		if o.passed == nil {
			continue
		}
		resources, _ := o.passed.Result["resources"].([]any)
		for _, resource := range resources {
			fields, _ := resource.(map[string]any)
			if uri, ok := fields["uri"].(string); ok && !slices.Contains(listed[uri], e.name) {
				all, listed[uri] = append(all, resource), append(listed[uri], e.name)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = listed
	return &verbatim{value: map[string]any{"resources": all}}
}

func (s *session) readResource(ctx context.Context, params *mcp.ReadResourceParams) (mcp.Result, error) {
	arguments, err := flow.ParseArguments(jsonenc.Must(map[string]string{"uri": params.URI}))
	if err != nil {
		return nil, invalid(err)
	}
	owners := s.ownersOf(ctx, params.URI)
	if len(owners) != 1 {
		return nil, invalid(diag.Errorf(errcode.McpRequestInvalid, "%d servers could have this resource, and it is sent only to one", len(owners)).
			Hintf("list the resources first, and use a URI that one server has"))
	}
	o := s.forward(ctx, gate.Forwarded{Server: owners[0], Method: mcpclient.ReadResource, Arguments: arguments})
	if o.replaced != nil {
		return &verbatim{value: map[string]any{"contents": []any{map[string]string{"uri": params.URI, "mimeType": "text/plain", "text": *o.replaced}}}}, nil
	}
	return o.result()
}

// ownersOf returns the servers that most likely have a URI. The request goes to only one, because the URI is
// data that the others must not get. In order of preference, the candidates are the servers that listed it,
// those with a template of its scheme, those with no templates, and all that have resources.
func (s *session) ownersOf(ctx context.Context, uri string) []string {
	var claims [4][]string
	s.mu.Lock()
	claims[0] = s.listed[uri]
	s.mu.Unlock()
	if len(claims[0]) > 0 {
		return claims[0]
	}
	scheme, _, _ := strings.Cut(uri, ":")
	for _, e := range s.catalogue(ctx) {
		templates, rank := slices.Collect(maps.Keys(e.Pinned.Templates)), 3
		switch {
		case !e.Pinned.HasResources:
			continue
		case slices.ContainsFunc(templates, func(t string) bool { return strings.HasPrefix(t, scheme+":") }):
			rank = 1
		case len(templates) == 0:
			rank = 2
		}
		claims[rank] = append(claims[rank], e.name)
	}
	for _, owners := range claims {
		if len(owners) > 0 {
			return owners
		}
	}
	return nil
}
