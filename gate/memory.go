package gate

import (
	"cmp"
	"context"
	"slices"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace/event"
)

// owner returns who must hold a memory's scope: the active agent, or else the direct caller.
func (p *passage) owner() *air.Callable { return cmp.Or(p.Agent, p.Caller) }

func (p *passage) checkMemories(context.Context) error {
	for _, m := range p.Tool.Memories {
		switch owner := p.owner(); {
		case !slices.Contains(p.binding.Memories, m):
			p.refuseMemories("binding_memory_missing", m)
			return diag.Errorf(errcode.MemoryNotGrantedToBinding, "the binding of %s does not let it %s %s", p.Tool.Ref.Name(), m.Access, m.Ref.Name()).
				At(p.bindingPlace("memories")).Hintf(`add {"ref": %q, "access": %q} to its "memories"`, m.Ref, m.Access)
		case owner == nil:
			p.refuseMemories("owner_scope_missing", m)
			return diag.Errorf(errcode.MemoryNotGrantedToOwner, "%s uses a memory, and an entry has no caller to hold the scope", p.Tool.Ref.Name()).
				Hintf("call it from a strategy that has `memory %s %s`", m.Ref.Name(), m.Access)
		case !slices.Contains(owner.Memories, m):
			p.refuseMemories("owner_scope_missing", m)
			return diag.Errorf(errcode.MemoryNotGrantedToOwner, "%s has no scope to %s %s", owner.Ref.Name(), m.Access, m.Ref.Name()).
				Hintf("add `memory %s %s` to %s", m.Ref.Name(), m.Access, owner.Ref.Name())
		}
	}
	return nil
}

func (p *passage) refuseMemories(reason string, accesses ...air.MemoryAccess) {
	for _, m := range accesses {
		p.record(event.MemoryAccessRefused.With(event.MemoryAccess{Memory: m.Ref, Access: m.Access, Reason: reason}))
	}
}

// What a handler reports of a memory goes into the trace, so it is kept to short texts under known keys.
const (
	mostMetadataEntries = 256
	longestMetadataText = 512
)

var (
	neededMetadata   = []string{"memory_ref", "operation", "source_kind", "source_ref", "integrity_evidence"}
	optionalMetadata = []string{"digest", "digest_kind", "writer_ref", "written_at", "schema_ref", "version_ref"}
	contentKeys      = []string{"content", "raw", "document", "prompt", "secret", "connection_string"}
	metadataChoices  = map[string][]string{
		"operation":          {"read", "write"},
		"source_kind":        {"touba_run", "human_input", "external_content", "tool_result", "backend_import", "unknown"},
		"integrity_evidence": {"none", "handler_reported", "digest_reported", "digest_matched", "digest_mismatch", "stale_by_policy"},
	}
)

// acceptMemoryMetadata records what a handler says of the origin and the
// integrity of what it read or wrote. That is its word: nothing is recomputed.
func (p *passage) acceptMemoryMetadata(reported any) error {
	entries, isList := reported.([]any)
	var problem *diag.Diagnostic
	if handle := p.Secrets.Find(reported); handle != "" {
		problem = p.badMetadata(errcode.MemoryMetadataLeakDetected, "holds the value of the secret "+handle)
	} else if !isList || len(entries) > mostMetadataEntries {
		problem = p.badMetadata(errcode.MemoryMetadataInvalid, "is not a list of at most 256 entries")
	}
	for _, entry := range entries {
		if problem == nil {
			fields, _ := entry.(map[string]any)
			problem = p.checkMetadata(fields)
		}
	}
	if problem != nil {
		p.record(event.MemoryMetadataRefused.With(event.Problem{Code: problem.Code}))
		return problem
	}

	for _, entry := range entries {
		m := event.Decode[event.MemoryMetadata](entry.(map[string]any))
		m.Owner, m.Caller, m.RunID = p.owner().Ref, p.Caller.Ref, p.RunID
		p.record(event.MemoryProvenanceObserved.With(m))
		if m.IntegrityEvidence != "none" || m.Digest != "" || m.Schema != "" || m.Version != "" {
			p.record(event.MemoryIntegrityObserved.With(m))
		}
	}
	return nil
}

func (p *passage) checkMetadata(fields map[string]any) *diag.Diagnostic {
	for _, key := range contentKeys {
		if _, found := fields[key]; found {
			return p.badMetadata(errcode.MemoryMetadataLeakDetected, `has the key "`+key+`", which would put content in the trace`)
		}
	}
	if _, found := strayKey(fields, slices.Concat(neededMetadata, optionalMetadata)...); found {
		return p.badMetadata(errcode.MemoryMetadataInvalid, "has a key that the protocol does not know")
	}
	for _, key := range slices.Concat(neededMetadata, optionalMetadata) {
		value, given := fields[key]
		text, _ := value.(string)
		switch choices := metadataChoices[key]; {
		case !given && slices.Contains(optionalMetadata, key):
		case text == "" || len(text) > longestMetadataText:
			return p.badMetadata(errcode.MemoryMetadataInvalid, `has no text of 1 to 512 bytes under "`+key+`"`)
		case choices != nil && !slices.Contains(choices, text):
			return p.badMetadata(errcode.MemoryMetadataInvalid, `has an unknown "`+key+`"`).Hintf("write one of %q", choices)
		}
	}
	if (fields["digest"] == nil) != (fields["digest_kind"] == nil) {
		return p.badMetadata(errcode.MemoryMetadataInvalid, `has one of "digest" and "digest_kind" without the other`)
	}
	if !slices.Contains(p.Tool.Memories, air.MemoryAccess{Ref: air.Ref(fields["memory_ref"].(string)), Access: fields["operation"].(string)}) {
		return p.badMetadata(errcode.MemoryMetadataUnauthorized, "reports an access that the tool does not declare").
			Hintf("report only the request's \"memory_accesses\", or add a `uses memory` line to the tool")
	}
	return nil
}

func (p *passage) badMetadata(code diag.Code, problem string) *diag.Diagnostic {
	return diag.Errorf(code, "the memory metadata from the handler of %s %s", p.Tool.Ref.Name(), problem).
		Hintf("each entry has %q, and may have %q", neededMetadata, optionalMetadata)
}
