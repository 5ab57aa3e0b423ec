package manifest

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/strictjson"
)

const defaultTriggerBytes = 65536

// A Trigger enables one of the program's triggers, and may lower its limits.
type Trigger struct {
	Enabled bool `json:"enabled"`
	Source  struct {
		// Kind is "schedule" or "request".
		Kind     string `json:"kind"`
		Timezone string `json:"timezone"`
		// Secret is the handle of a webhook's HMAC key.
		Secret string `json:"secret"`
	} `json:"source"`
	// Limits can only lower the program's. Zero leaves one as it is.
	Limits struct {
		MaxRunsPerDay int64 `json:"max_runs_per_day"`
		TimeoutMS     int64 `json:"timeout_ms"`
	} `json:"limits"`
	Payload struct {
		// Map gives, for an input's name, "$" or a path such as "$.order.code".
		Map          map[string]string `json:"map"`
		MaxBytes     int64             `json:"max_bytes"`
		ContentTypes []string          `json:"content_types"`
	} `json:"payload"`
}

func (m *Manifest) checkTriggers() (problems diag.List) {
	for _, ref := range slices.Sorted(maps.Keys(m.Triggers)) {
		t := m.Triggers[ref]
		t.Payload.MaxBytes = cmp.Or(t.Payload.MaxBytes, defaultTriggerBytes)
		if t.Payload.ContentTypes == nil {
			t.Payload.ContentTypes = []string{"application/json"}
		}
		if _, err := time.LoadLocation(t.Source.Timezone); err != nil {
			problems = append(problems, m.errorAt(errcode.ManifestInvalid, strictjson.Path{"triggers", string(ref), "source", "timezone"},
				"this machine knows no time zone %q", t.Source.Timezone).Hintf(`write a name such as "Europe/Paris" or "UTC"; the package tzdata holds them`))
		}
	}
	return problems
}
