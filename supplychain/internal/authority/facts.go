package authority

import (
	"path"
	"slices"

	"github.com/go-json-experiment/json"

	"touba/air"
)

// Unconfined reports whether the subject runs with no sandbox.
func (f Facts) Unconfined() bool { return f["sandbox"] == unconfined }

// Has reports whether a fact is a set with that member.
func (f Facts) Has(fact, member string) bool {
	set, _ := asSet(f[fact])
	return slices.Contains(set, member)
}

// Reads reports whether the subject may read a path in the project. A read path outside the project counts, because it may
// contain the project.
func (f Facts) Reads(p string) bool {
	dirs, _ := asSet(f["read_paths"])
	return f.Unconfined() || slices.ContainsFunc(dirs, func(dir string) bool { return dir == p || coversPath(dir, p) || !coversPath(".", dir) })
}

func (f Facts) set(key string, values []string) {
	if len(values) > 0 {
		f[key] = values
	}
}

// recordOthers records every key of an object as it is written, except the accounted ones. A key that this package does not
// know thereby still shows in a comparison.
func (f Facts) recordOthers(prefix string, written map[string]any, accounted ...string) {
	for key, value := range written {
		if value == nil || slices.Contains(accounted, key) {
			continue
		}
		// The AIR and the manifest may both have this key, and neither value may be lost.
		if other, taken := f[prefix+key]; taken {
			value = map[string]any{"first": other, "second": value}
		}
		f[prefix+key] = value
	}
}

// joinPath returns a path as it is if it is absolute, and otherwise joined to dir.
func joinPath(dir, p string) string {
	if path.IsAbs(p) {
		return path.Clean(p)
	}
	return path.Join(dir, p)
}

func object(parent map[string]any, keys ...string) map[string]any {
	for _, key := range keys {
		parent, _ = parent[key].(map[string]any)
	}
	return parent
}

func convert[T any](value any) (result T) {
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	if err != nil {
		panic(err) // All of it was read from JSON.
	}
	return result
}

func sorted[T ~string](values []T) []string {
	return slices.Compact(slices.Sorted(slices.Values(prefixed("", values))))
}

func prefixed[T ~string](prefix string, values []T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = prefix + string(value)
	}
	return texts
}

func accesses(memories []air.MemoryAccess) []string {
	var texts []string
	for _, m := range memories {
		texts = append(texts, m.Access+" "+string(m.Ref))
	}
	return sorted(texts)
}
