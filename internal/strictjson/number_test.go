package strictjson

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestAFractionIsNeverRoundedAway(t *testing.T) {
	zeros := strings.Repeat("0", 10_000)
	for written, rounded := range map[string]bool{
		"0": false, "-0.0": false, "0e-999999999999": false, "100": false, "1.50E1": false, "1200e-2": false, "-0.05e2": false,
		"9007199254740991.000": false, "1." + zeros: false, "0.5": false, "1e300": false, "1e+0000000002": false,

		"4503599627370497.5": true, "-9007199254740990.9": true, "1.0000000000000000001": true, "0.99999999999999999999": true,
		"1e-400": true, "1E-999999999999": true, "10000000000000000001e-19": true, "1." + zeros + "1": true, "1" + zeros + "e-100000": true,
	} {
		doc, err := ParseValue("", []byte(`{"n": [`+written+`]}`), "Bad")
		if err != nil {
			t.Errorf("%.40s: %v", written, err)
			continue
		}
		number := doc.Root.(map[string]any)["n"].([]any)[0]
		if _, is := number.(Rounded); is != rounded {
			t.Errorf("%.40s is read as %T", written, number)
		}
		if again, err := json.Marshal(number); rounded && string(again) != written {
			t.Errorf("%.40s is written as %.40s: %v", written, again, err)
		}
	}
	if _, err := ParseValue("", []byte("[1e999999999999]"), "Bad"); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("a huge number: %v", err)
	}
}
