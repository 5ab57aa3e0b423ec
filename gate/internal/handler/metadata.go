package handler

import (
	"slices"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/secrets"
	"touba/trace/event"
)

// What a handler reports about a memory goes into the trace, so it is limited to short texts under known keys.
const (
	maxMetadataEntries = 256
	maxMetadataText    = 512
)

var (
	requiredMetadata = []string{"memory_ref", "operation", "source_kind", "source_ref", "integrity_evidence"}
	optionalMetadata = []string{"digest", "digest_kind", "writer_ref", "written_at", "schema_ref", "version_ref"}
	contentKeys      = []string{"content", "raw", "document", "prompt", "secret", "connection_string"}
	metadataChoices  = map[string][]string{
		"operation":          {"read", "write"},
		"source_kind":        {"touba_run", "human_input", "external_content", "tool_result", "backend_import", "unknown"},
		"integrity_evidence": {"none", "handler_reported", "digest_reported", "digest_matched", "digest_mismatch", "stale_by_policy"},
	}
)

// MemoryMetadata returns what the handler reported about its accesses to memories, if anything.
func (r *Reply) MemoryMetadata(tool *air.Callable, vault *secrets.Vault) ([]event.MemoryMetadata, *diag.Diagnostic) {
	if !r.hasMetadata {
		return nil, nil
	}
	if handle := vault.Find(r.metadata); handle != "" {
		return nil, badMetadata(tool, errcode.MemoryMetadataLeakDetected, "holds the value of the secret "+handle)
	}
	entries, isList := r.metadata.([]any)
	if !isList || len(entries) > maxMetadataEntries {
		return nil, badMetadata(tool, errcode.MemoryMetadataInvalid, "is not a list of at most 256 entries")
	}
	var all []event.MemoryMetadata
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		if problem := checkMetadata(tool, fields); problem != nil {
			return nil, problem
		}
		all = append(all, event.Decode[event.MemoryMetadata](fields))
	}
	return all, nil
}

func checkMetadata(tool *air.Callable, fields map[string]any) *diag.Diagnostic {
	for _, key := range contentKeys {
		if _, found := fields[key]; found {
			return badMetadata(tool, errcode.MemoryMetadataLeakDetected, `has the key "`+key+`", which would put content in the trace`)
		}
	}
	if _, found := unknownKey(fields, slices.Concat(requiredMetadata, optionalMetadata)...); found {
		return badMetadata(tool, errcode.MemoryMetadataInvalid, "has a key that the protocol does not know")
	}
	for _, key := range slices.Concat(requiredMetadata, optionalMetadata) {
		value, given := fields[key]
		text, _ := value.(string)
		switch choices := metadataChoices[key]; {
		case !given && slices.Contains(optionalMetadata, key):
		case text == "" || len(text) > maxMetadataText:
			return badMetadata(tool, errcode.MemoryMetadataInvalid, `has no text of 1 to 512 bytes under "`+key+`"`)
		case choices != nil && !slices.Contains(choices, text):
			return badMetadata(tool, errcode.MemoryMetadataInvalid, `has an unknown "`+key+`"`).Hintf("write one of %q", choices)
		}
	}
	if (fields["digest"] == nil) != (fields["digest_kind"] == nil) {
		return badMetadata(tool, errcode.MemoryMetadataInvalid, `has one of "digest" and "digest_kind" without the other`)
	}
	if !slices.Contains(tool.Memories, air.MemoryAccess{Ref: air.Ref(fields["memory_ref"].(string)), Access: fields["operation"].(string)}) {
		return badMetadata(tool, errcode.MemoryMetadataUnauthorized, "reports an access that the tool does not declare").
			Hintf("report only the request's \"memory_accesses\", or add a `uses memory` line to the tool")
	}
	return nil
}

func badMetadata(tool *air.Callable, code diag.Code, problem string) *diag.Diagnostic {
	return diag.Errorf(code, "the memory metadata from the handler of %s %s", tool.Ref.Name(), problem).
		Hintf("each entry has %q, and may have %q", requiredMetadata, optionalMetadata)
}
