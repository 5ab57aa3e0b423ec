package schema

import (
	stdjson "encoding/json" // The jsonschema library takes an exact number only as this package's Number.
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"touba/flow/internal/jsonvalue"
)

// The library compares exact fractions, so it would expand a number such as 1e999999, at a cost far
// above that of the bytes that were sent. A schema's own numbers must therefore fit in these many
// digits, as every float64 does. A longer value is replaced by a short one that lies on the same side of
// each such number.
const (
	maxWholeDigits    = 309
	maxFractionDigits = 400
)

// tooLarge stands for every number with more whole digits. It has a fraction, because few tools could
// read such a number as an integer.
var tooLarge = "1" + strings.Repeat("0", maxWholeDigits) + ".5"

// shorten returns a number that is cheap to expand, and reports whether it has the same value.
func shorten(n jsonvalue.Number) (short string, exact bool) {
	unsigned := strings.TrimPrefix(string(n), "-")
	sign := string(n[:len(n)-len(unsigned)])
	mantissa, exponentText, _ := strings.Cut(strings.ToLower(unsigned), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	exponent, _ := strconv.ParseInt(exponentText, 10, 32) // No exponent gives 0, and an overflow gives the nearest int32.

	// The number is 0.digits times ten to the power of point.
	digits := strings.TrimLeft(whole+fraction, "0")
	point := int64(len(digits)-len(fraction)) + exponent
	digits = strings.TrimRight(digits, "0")
	switch {
	case digits == "":
		return "0", true
	case point > maxWholeDigits:
		return sign + tooLarge, false
	case int64(len(digits))-point > maxFractionDigits:
		// A final 1 stands for the digits that are cut off, which are not all zero.
		point = max(point, -maxFractionDigits)
		return fmt.Sprintf("%s0.%s1e%d", sign, digits[:point+maxFractionDigits], point), false
	}
	return fmt.Sprintf("%s0.%se%d", sign, digits, point), true
}

// shortenNumbers returns a copy of a value with each number shortened, and reports whether all kept their value.
func shortenNumbers(value any) (short any, exact bool) {
	exact = true
	var convert func(any) any
	convert = func(value any) any {
		switch v := value.(type) {
		case jsonvalue.Number:
			text, same := shorten(v)
			exact = exact && same
			return stdjson.Number(text)
		case []any:
			list := make([]any, len(v))
			for i, item := range v {
				list[i] = convert(item)
			}
			return list
		case map[string]any:
			object := make(map[string]any, len(v))
			for key, field := range v {
				object[key] = convert(field)
			}
			return object
		}
		return value
	}
	short = convert(value)
	return short, exact
}

// rational converts an optional bound for the library.
func rational(bound *jsonvalue.Number) *big.Rat {
	if bound == nil {
		return nil
	}
	text, _ := shorten(*bound)
	r, _ := new(big.Rat).SetString(text) // The text is a decimal number.
	return r
}

// A roundingCheck refuses a number that rounds to an exclusive bound. Most tools read a float64, so
// they would take 1e-400 for the 0 that the schema excludes.
type roundingCheck struct {
	keyword string
	bound   jsonvalue.Number
}

func (c roundingCheck) Validate(ctx jsonschema.ValidationContext, value any) error {
	n, isNumber := value.(stdjson.Number)
	if !isNumber {
		return nil
	}
	// An overflow gives an infinity.
	rounded, _ := n.Float64()
	bound, _ := stdjson.Number(c.bound).Float64()
	if rounded == bound {
		return ctx.Error(c.keyword, "rounds to the bound")
	}
	return nil
}
