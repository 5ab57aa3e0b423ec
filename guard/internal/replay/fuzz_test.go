package replay

import (
	"regexp"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func FuzzParse(f *testing.F) {
	f.Add("\ufeff# A leak.\r\nmcp/hr/read {}\r\nexpect allow\r\n\r\nmcp/mail/send {\r\n  to: [\"a\"]\r\n  n: 1\r\n}\r\nexpect authority legal\r\n")
	placed := regexp.MustCompile(`^t\.appa:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := Parse("t.appa", text)
		if err != nil && !placed.MatchString(err.Error()) || err == nil && len(trace.Steps) == 0 {
			t.Fatalf("got %v, %v", trace, err)
		}
		for _, step := range trace.Steps {
			if step.Want.Kind == "" || !jsontext.Value(step.Arguments).IsValid() {
				t.Errorf("line %d expects %q of %s", step.Line, step.Want, step.Arguments)
			}
		}
	})
}
