package selector

import (
	"testing"

	"touba/flow"
	"touba/internal/jsonenc"
)

func TestFit(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	leadsTo := func(name, absolute string) flow.Path {
		return flow.Path{Certain: true, Targets: []flow.Target{{Names: []string{name}, Absolute: []string{absolute}}}}
	}
	for _, c := range []struct {
		pattern, text string
		path          flow.Path
		want          Fit
	}{
		{composed + "*", composed + " 1", flow.Path{}, All},
		{decomposed + "*", decomposed + " 1", flow.Path{}, All},
		{"*.txt", decomposed + ".txt", flow.Path{}, All},
		{composed + "*", decomposed + " 1", flow.Path{}, Some},
		{decomposed + "*", composed + " 1", flow.Path{}, Some},
		{" " + composed, decomposed, flow.Path{}, Some},
		{"cafe*", decomposed, flow.Path{}, Some},
		{"cafe*", composed, flow.Path{}, None},
		{composed + "*", "cafe 1", flow.Path{}, None},
		{composed + "/*", "link", leadsTo(decomposed+"/a", "/a"), Some},
		{"/" + composed + "/*", "link", leadsTo("a", "/"+decomposed+"/a"), Some},
		{"hr/*", "link", leadsTo("hr/a", "/srv/hr/a"), All},
		{"*srv*", "link", leadsTo("hr/a", "/srv/hr/a"), None},
		{"hr/*", "~/a", flow.Path{Unknown: true}, Some},
	} {
		s, err := Parse("p:" + c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		arguments, err := flow.ParseArguments(jsonenc.Must(map[string]string{"p": c.text}))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := s.Fit(&flow.Call{Arguments: arguments, Paths: map[string]flow.Path{c.text: c.path}}, false); got != c.want {
			t.Errorf("%+q fits %+q as %d, want %d", c.pattern, c.text, got, c.want)
		}
	}
}

func TestParseRefusesDoubtfulPatterns(t *testing.T) {
	for _, text := range []string{"p:a|", "p:a)b", `p:a\b`, "p:a,p:b", " p:a"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
