package trajectory

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"touba/flow"
	"touba/flow/internal/schema"
	"touba/flow/internal/selector"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// A Policy is the rules that trajectories run under. It must not change once
// it is in use, and is then safe to share.
type Policy struct {
	// Digest names this version of the rules. See [Policy.Restore].
	Digest string
	Chain  flow.Chain
	Start  flow.Label

	// Tools is in order: the first that matches a call is its contract.
	// Wildcard, unless nil, takes the calls that none matches.
	Tools    []*Tool
	Wildcard *Tool
	// Confined holds the tools whose results the host can keep from the agent.
	Confined map[string]bool
	// ContextControl says that the host can keep a child's context apart from its parent's.
	ContextControl bool

	Authorities []*Authority
	Sanitizers  []*Sanitizer
	// ContextProviders are asked before each annotation.
	ContextProviders []string

	// Audiences maps "self", "internal" and each "@group" to the
	// `@provider:selector` collections that make it up.
	Audiences map[string][]string
	// Within is as in [Directory].
	Within  map[string]flow.Level
	Sources map[string]*Source

	// MaxPlans bounds the plans of one block. Zero means [DefaultMaxPlans].
	MaxPlans int

	indexOnce sync.Once
	byName    map[string][]*Tool
	declared  flow.Directory
}

// DefaultMaxPlans is the bound on the plans of one block.
const DefaultMaxPlans = 64

// A Tool is one written contract, with the calls that it applies to.
type Tool struct {
	// Written is the name as the policy spells it, and Place where.
	Written string
	Place   diag.Place
	// IDs holds the canonical id, and one for each alias of its server.
	IDs         []string
	Selector    selector.Selector
	Description string
	Tags        []string
	Parameters  *schema.Schema
	// Confined is [Policy.Confined] for this contract alone.
	Confined bool

	// Annotator, unless nil, writes the contract of each call. Otherwise it is
	// Contract, with Contains for its field of that name and, unless it is nil,
	// DeltaAudience for the audience of its delta.
	Annotator     *Annotator
	Contract      flow.Contract
	DeltaAudience *Template
	Contains      Template
}

// An Authority may approve one call in spite of some gaps.
type Authority struct {
	Name, Hint string
	// Tags limit it to the tools that share one, except for attention marks.
	Tags    []string
	Permits flow.Permits
}

// AttestSchema is the name of the sanitizer that the engine itself applies to
// a child's answer: it passes one that fits a schema with no free text.
const AttestSchema = "attest-schema"

// A Sanitizer makes data with a less strict label out of a call's arguments or its result.
type Sanitizer struct {
	Name, Hint        string
	Tags              []string
	OnInput, OnOutput bool
	Transition        flow.Transition
}

// A Source serves the members of collections.
type Source struct {
	// Templates maps each form of selector, such as "team/<id>", to the level
	// that it feeds, if any.
	Templates map[string]flow.Level
	// Lookup, unless empty, names the source that resolves this one's readers.
	Lookup string
	// Readers, unless nil, is a fixed table from readers to principals.
	Readers map[string]string
}

// Feeds reports whether a selector fits a template that feeds the level. With
// the zero level, any template will do but one that feeds self. A `$` segment
// fits only a variable.
func (s *Source) Feeds(selector string, level flow.Level) bool {
	for template, feeds := range s.Templates {
		fits := slices.EqualFunc(strings.Split(template, "/"), strings.Split(selector, "/"), func(form, segment string) bool {
			if strings.HasPrefix(form, "<") && strings.HasSuffix(form, ">") {
				return isSegment(strings.TrimPrefix(segment, "$"))
			}
			return form == segment
		})
		if fits && (feeds == level || level == 0 && feeds != flow.Self) {
			return true
		}
	}
	return false
}

// CheckGroup returns why the policy cannot resolve `@name` or `@provider:selector`, or nil.
func (p *Policy) CheckGroup(entry string) error {
	provider, segments := splitCollection(entry)
	switch source := p.Sources[provider]; {
	case segments == nil && p.Audiences[entry] == nil:
		return fmt.Errorf("the group %q is not declared", entry)
	case segments == nil:
	case source == nil:
		return fmt.Errorf("%q names the source %q, which is not declared", entry, provider)
	case !source.Feeds(strings.Join(segments, "/"), 0):
		return fmt.Errorf("%q fits no template of the source %q that a group may use", entry, provider)
	}
	return nil
}

// matchesTags reports whether a part with these tags applies to the tool.
func (t *Tool) matchesTags(tags []string) bool {
	return len(tags) == 0 || slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(t.Tags, tag) })
}

// Serves reports whether the authority may be asked about this gap of this tool, if its permits cover it.
func (a *Authority) Serves(t *Tool, g flow.Gap) bool {
	return g.Kind == flow.AttentionGap || t.matchesTags(a.Tags)
}

// Serves reports whether the sanitizer's tags fit the tool.
func (s *Sanitizer) Serves(t *Tool) bool { return t.matchesTags(s.Tags) }

// acceptsChildAnswers reports whether a child may return through the sanitizer.
func (s *Sanitizer) acceptsChildAnswers() bool { return s.OnOutput && len(s.Tags) == 0 }

func (p *Policy) sanitizer(name string) *Sanitizer {
	return p.Sanitizers[slices.IndexFunc(p.Sanitizers, func(s *Sanitizer) bool { return s.Name == name })]
}

func (p *Policy) authority(name string) *Authority {
	return p.Authorities[slices.IndexFunc(p.Authorities, func(a *Authority) bool { return a.Name == name })]
}

// Contracts returns the contracts of a canonical id in order, without the wildcard. The list is read-only.
func (p *Policy) Contracts(id string) []*Tool {
	p.indexOnce.Do(p.index)
	return p.byName[id]
}

// Directory returns what the policy declares of audiences, with no members. It is read-only.
func (p *Policy) Directory() *flow.Directory {
	p.indexOnce.Do(p.index)
	return &p.declared
}

func (p *Policy) index() {
	p.declared = flow.Directory{Within: p.Within, Providers: sortedKeys(p.Sources)}
	for _, tool := range p.Tools {
		for _, id := range tool.IDs {
			put(&p.byName, id, append(p.byName[id], tool))
		}
	}
}

// fillContract sets c to a written contract, completed from a call's arguments.
func (p *Policy) fillContract(c *flow.Contract, t *Tool, a flow.Arguments) (err error) {
	*c = t.Contract
	if c.Requires.Contains, err = t.Contains.fill(p, a); err == nil && t.DeltaAudience != nil {
		var readers flow.Readers
		readers, err = t.DeltaAudience.fill(p, a)
		c.Delta.Audience = flow.Only(readers)
	}
	if err != nil {
		return invalidAudience(err)
	}
	return nil
}

func invalidAudience(err error) error {
	return diag.Errorf(errcode.CallAudienceInvalid, "%v", err).Hintf("give a reader, or a group that the policy declares")
}
