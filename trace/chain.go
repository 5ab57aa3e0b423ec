package trace

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/jsonenc"
)

// A Chain is a run's trace as it is stored. With H the SHA-256 digest, spelt
// "sha256:" and hex, and all JSON in the canonical form of RFC 8785:
//
//	origin = H("touba-trace-v1" + run id)
//	hash   = H(the hash before it, or the origin + the event's JSON)
//	head   = H(the last hash + the run's JSON without its head)
//
// The chain has no key. Whoever can write the store can make a whole new one,
// which only a head that was kept elsewhere gives away.
type Chain struct {
	Run   Run    `json:"run"`
	Links []Link `json:"events"`
}

// A Link is one event, with the hash that ties it to all before it.
type Link struct {
	Event jsontext.Value `json:"event"`
	Hash  string         `json:"hash"`
}

// Decode returns the event.
func (l Link) Decode() (Event, error) {
	var e Event
	err := json.Unmarshal(l.Event, &e)
	return e, err
}

func digest(parts ...[]byte) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write(part)
	}
	return "sha256:" + hex.EncodeToString(h.Sum(nil))
}

func genesisHash(runID string) string { return digest([]byte("touba-trace-v1" + runID)) }

// extend links events to a chain whose last hash is tip, and returns the new last hash.
func extend(tip string, events []Event) ([]Link, string, error) {
	links := make([]Link, len(events))
	for i, e := range events {
		text, err := jsonenc.Canonical(e)
		if err != nil {
			return nil, "", err
		}
		tip = digest([]byte(tip), text)
		links[i] = Link{text, tip}
	}
	return links, tip, nil
}

// headHash returns the head of a run whose last hash is tip.
func headHash(run Run, tip string) string {
	run.Head = ""
	text, _ := jsonenc.Canonical(run) // It holds only texts, a count, and times that were read or made as RFC 3339.
	return digest([]byte(tip), text)
}
