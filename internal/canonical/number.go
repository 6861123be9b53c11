package canonical

import (
	"math/big"
	"strconv"
	"strings"
)

// Number returns the canonical form of a valid JSON number.
func Number(literal string) string {
	return string(appendNumber(nil, literal))
}

// isSmallNatural reports whether a number is only a few digits, and so its own canonical form.
func isSmallNatural(literal string) bool {
	_, err := strconv.ParseUint(literal, 10, 64)
	return err == nil
}

// appendNumber lays a number out as ECMAScript does, but from its exact digits instead of the nearest double.
func appendNumber(dst []byte, literal string) []byte {
	if isSmallNatural(literal) {
		return append(dst, literal...)
	}
	literal, negative := strings.CutPrefix(literal, "-")
	mantissa, exponent, hasExponent := strings.Cut(strings.ToLower(literal), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	significant := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(significant, "0")
	if digits == "" {
		return append(dst, '0')
	}
	if negative {
		dst = append(dst, '-')
	}

	// The value is 0.digits times ten to the power of point.
	point := big.NewInt(int64(len(significant) - len(fraction)))
	if hasExponent {
		shift, _ := new(big.Int).SetString(exponent, 10)
		point.Add(point, shift)
	}
	if point.IsInt64() && point.Int64() > -6 && point.Int64() <= 21 {
		switch n := int(point.Int64()); {
		case n >= len(digits):
			return append(dst, digits+strings.Repeat("0", n-len(digits))...)
		case n > 0:
			return append(dst, digits[:n]+"."+digits[n:]...)
		default:
			return append(dst, "0."+strings.Repeat("0", -n)+digits...)
		}
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'e')
	if point.Sub(point, big.NewInt(1)).Sign() > 0 {
		dst = append(dst, '+')
	}
	return point.Append(dst, 10)
}
