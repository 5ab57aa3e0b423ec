package flow

import "slices"

// Permits bound the gaps that an authority may approve. The zero value covers none.
type Permits struct {
	// TrustBelow covers a requirement of this rank or a lower one.
	TrustBelow *Trust
	// AudienceMissing covers sending to these readers, or to some of them.
	AudienceMissing Readers
	// EffectsContaining covers the exclusion of these effects.
	EffectsContaining []string
	// Attention covers these marks. "*" is every mark but [Blocked].
	Attention []string
}

// Covers tests whether an authority with these permits may approve the gap.
// None covers a `within`, an effect that has yet to happen, or [Blocked]. None covers a
// sanitizer's `from` either: its product would have `to` for good, whatever the permits.
func (p *Permits) Covers(g Gap, d *Directory) Truth {
	if g.Sanitizer {
		return fails
	}
	switch g.Kind {
	case TrustGap:
		return Truth{Holds: p.TrustBelow != nil && p.TrustBelow.Meets(g.Trust)}
	case ContainsGap:
		if !p.AudienceMissing.IsZero() {
			return Only(p.AudienceMissing).Contains(g.Readers, d)
		}
	case ExcludedGap:
		return Truth{Holds: slices.Contains(p.EffectsContaining, g.Name)}
	case AttentionGap:
		return Truth{Holds: g.Name != Blocked && (slices.Contains(p.Attention, g.Name) || slices.Contains(p.Attention, "*"))}
	}
	return fails
}

// written returns the permits as a policy spells them.
func (p *Permits) written(c Chain) object {
	fields := object{}
	if p.TrustBelow != nil {
		fields["trust_below"] = c.Name(*p.TrustBelow)
	}
	for key, list := range map[string][]string{
		"audience_missing": p.AudienceMissing.Entries(), "effects_containing": p.EffectsContaining, "attention": p.Attention,
	} {
		if len(list) > 0 {
			fields[key] = list
		}
	}
	return fields
}

// A Transition is what a sanitizer does to one half of a label. It is the only
// way for a label to become less strict. The zero value changes nothing.
type Transition struct {
	from            Requirements
	to              Label
	toReaders       Readers
	trust, audience bool
}

// TrustTransition gives the rank to to what is made from data of at least the rank from.
func TrustTransition(from, to Trust) Transition {
	return Transition{from: Requirements{Trust: &from}, to: Label{Trust: to}, trust: true}
}

// AudienceTransition gives the readers to to what is made from data that all of from may read.
func AudienceTransition(from, to Readers) Transition {
	return Transition{from: Requirements{Contains: from}, to: Label{Audience: Only(to)}, toReaders: to, audience: true}
}

// Check returns the gap, if any, that keeps the sanitizer from taking data of this label.
func (t Transition) Check(data Label, d *Directory) []Gap {
	gaps := t.from.Check(data, nil, d)
	for i := range gaps {
		gaps[i].Sanitizer = true
	}
	return gaps
}

// Apply returns the label of the product of data that has passed Check.
func (t Transition) Apply(data Label) Label {
	if t.trust {
		data.Trust = t.to.Trust
	}
	if t.audience {
		data.Audience = t.to.Audience
	}
	return data
}

// written returns the transition as a policy spells it.
func (t Transition) written(c Chain) object {
	if t.trust {
		return object{"trust": object{"from": c.Name(*t.from.Trust), "to": c.Name(t.to.Trust)}}
	}
	return object{"audience": object{"from": t.from.Contains, "to": t.toReaders}}
}
