package strictjson

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/diag"
)

// A Rounded is a number with a fraction whose nearest float has none, such as 4503599627370497.5 or 1e-400. As a float64
// it would be mistaken for a whole number, and accepted as an Int.
type Rounded struct {
	Nearest float64
	written string
}

// MarshalJSON returns the number as it was written, so that it is still a Rounded when it is read again.
func (r Rounded) MarshalJSON() ([]byte, error) { return []byte(r.written), nil }

// KeepFractions is an option of [json.Unmarshal] that stores such a number in an `any` as a [Rounded].
var KeepFractions = json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, into *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	written := string(raw)
	nearest, err := strconv.ParseFloat(written, 64)
	if losesFraction(written, nearest) {
		*into = Rounded{nearest, written}
	} else {
		*into = nearest
	}
	return err
}))

// ParseValue is [Parse] for data that will be given a type. Root may also hold a [Rounded].
func ParseValue(file string, data []byte, code diag.Code) (*Document, error) {
	return parseWith(file, data, code, KeepFractions)
}

// losesFraction reports whether the nearest float is a whole number other than the one written.
// The two are equal exactly if their significant digits are, so no exponent is ever expanded.
// Floats from 2^53 up are left alone, since they are too large to be taken as whole numbers.
func losesFraction(written string, nearest float64) bool {
	if nearest != math.Trunc(nearest) || math.Abs(nearest) >= 1<<53 || !strings.ContainsAny(written, ".eE") {
		return false
	}
	mantissa, exponent, _ := strings.Cut(strings.ToLower(written), "e")
	// ParseFloat reads only five digits of an exponent, so with more its result may be any multiple of ten off.
	if nearest != 0 && len(strings.TrimLeft(exponent, "+-0")) > 5 {
		return true
	}
	significant := func(number string) string { return strings.Trim(strings.Replace(number, ".", "", 1), "-0") }
	return significant(mantissa) != significant(strconv.FormatFloat(nearest, 'f', 0, 64))
}
