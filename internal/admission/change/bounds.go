package change

import (
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"strings"
)

const maxNumberBytes, maxSafeInteger = 64, 1<<53 - 1

// exactly returns nil for what is no number, and for a number whose exact value would be costly.
func exactly(value any) *big.Rat {
	literal, isNumber := value.(json.Number)
	if !isNumber || len(literal) > maxNumberBytes {
		return nil
	}
	if _, exponent, _ := strings.Cut(strings.ToLower(string(literal)), "e"); len(exponent) > len("+308") {
		return nil
	}
	exact, _ := new(big.Rat).SetString(string(literal))
	return exact
}

const unlimited = math.MaxInt

// least returns the tightest minLength or minItems of a node, and most the tightest of their opposites.
func (n node) least(keyword string) (bound int) {
	for _, s := range n {
		bound = max(bound, s.count(keyword, 0))
	}
	return bound
}

func (n node) most(keyword string) int {
	bound := unlimited
	for _, s := range n {
		bound = min(bound, s.count(keyword, unlimited))
	}
	return bound
}

func (s schema) count(keyword string, otherwise int) int {
	literal, isNumber := s.get(keyword).(json.Number)
	if !isNumber || len(literal) > maxNumberBytes {
		return otherwise
	}
	count, _ := literal.Float64() // infinite if it is too large
	return int(min(count, 1<<53))
}

// edge is one end of a range of numbers. Its limit is nil if there is none.
type edge struct {
	limit  *big.Rat
	isOpen bool
	// at and literal are where and how the schema says it.
	at, literal string
}

// side is one of the two directions in which a number can be bounded.
type side struct {
	inclusive, exclusive string
	// inward is the sign of a step from the bound into the range.
	inward int
	// atLimit and pastLimit describe the numbers that an inclusive and an exclusive bound allows.
	atLimit, pastLimit string
}

var (
	lower = side{"minimum", "exclusiveMinimum", 1, "at least", "over"}
	upper = side{"maximum", "exclusiveMaximum", -1, "at most", "under"}
)

func (d side) isTighter(a, b edge) bool {
	if a.limit == nil || b.limit == nil {
		return a.limit != nil
	}
	order := a.limit.Cmp(b.limit) * d.inward
	return order > 0 || order == 0 && a.isOpen && !b.isOpen
}

// edgeOf returns the tightest bound of a node on numbers of one kind.
func (d side) edgeOf(n node, k kind) (tightest edge) {
	for _, s := range n {
		for _, keyword := range []string{d.inclusive, d.exclusive} {
			limit := exactly(s.get(keyword))
			if limit == nil {
				continue
			}
			// Draft 4 has a boolean beside the limit.
			isOpen := keyword == d.exclusive || s.get(d.exclusive) == true
			words := d.atLimit
			if isOpen {
				words = d.pastLimit
			}
			bound := d.rounded(edge{limit, isOpen, below(s.at, keyword), words + " " + form(s.get(keyword))}, k)
			if d.isTighter(bound, tightest) {
				tightest = bound
			}
		}
	}
	return tightest
}

// rounded gives the same edge for all bounds that allow the same numbers of a kind.
func (d side) rounded(e edge, k kind) edge {
	if k == fraction {
		e.isOpen = e.isOpen || e.limit.IsInt()
		return e
	}
	whole := new(big.Int).Div(e.limit.Num(), e.limit.Denom()) // rounds down
	if e.limit.IsInt() && e.isOpen || !e.limit.IsInt() && d.inward > 0 {
		whole.Add(whole, big.NewInt(int64(d.inward)))
	}
	e.limit, e.isOpen = new(big.Rat).SetInt(whole), false
	return e
}

func isInRange(n node, value *big.Rat, k kind) bool {
	point := edge{limit: value}
	return !lower.isTighter(lower.edgeOf(n, k), point) && !upper.isTighter(upper.edgeOf(n, k), point)
}

// hasNumbers is false if the bounds or a whole multipleOf leave no number of a kind.
func hasNumbers(n node, k kind) bool {
	for _, s := range n {
		if step := exactly(s.get("multipleOf")); k == fraction && step != nil && step.IsInt() {
			return false
		}
	}
	from, to := lower.edgeOf(n, k), upper.edgeOf(n, k)
	if from.limit == nil || to.limit == nil {
		return true
	}
	order := from.limit.Cmp(to.limit)
	return order < 0 || order == 0 && !from.isOpen && !to.isOpen
}

// maxListedIntegers is the size up to which a range is compared value by value.
const maxListedIntegers = 256

// integersIn returns those of a small range, or else nil.
func integersIn(n node) (values []any) {
	from, to := lower.edgeOf(n, integer).limit, upper.edgeOf(n, integer).limit
	if from == nil || to == nil || new(big.Rat).Sub(to, from).Cmp(big.NewRat(maxListedIntegers, 1)) >= 0 {
		return nil
	}
	for i := new(big.Int).Set(from.Num()); i.Cmp(to.Num()) <= 0; i.Add(i, big.NewInt(1)) {
		values = append(values, json.Number(i.String()))
	}
	return values
}

func isMultiple(value, step *big.Rat) bool {
	return value != nil && step != nil && step.Sign() != 0 && new(big.Rat).Quo(value, step).IsInt()
}

// hasOddNumber reports whether a node has a bound that exactly cannot read.
func hasOddNumber(n node) bool {
	for _, s := range n {
		for _, keyword := range []string{lower.inclusive, lower.exclusive, upper.inclusive, upper.exclusive, "multipleOf"} {
			if _, isNumber := s.get(keyword).(json.Number); isNumber && exactly(s.get(keyword)) == nil {
				return true
			}
		}
	}
	return false
}

func compareNumbers(before, after shape, k kind) (findings []Change) {
	if hasOddNumber(before.node) || hasOddNumber(after.node) {
		return tooComplex(after.at())
	}
	for _, d := range []side{lower, upper} {
		bound := d.edgeOf(after.node, k)
		switch {
		case !d.isTighter(bound, d.edgeOf(before.node, k)):
		// zod 4 spells this out for every integer.
		case k == integer && bound.limit.Cmp(big.NewRat(-int64(d.inward)*maxSafeInteger, 1)) == 0:
			findings = append(findings, found(Unknown, bound.at,
				"%s is now limited to the integers that JavaScript can hold, as it may always have been.",
				subject(bound.at)))
		default:
			findings = append(findings,
				found(Breaking, bound.at, "%s must now be %s.", subject(bound.at), bound.literal))
		}
	}
	for _, s := range after.node {
		step := exactly(s.get("multipleOf"))
		isImplied := step == nil || k == integer && isMultiple(big.NewRat(1, 1), step) ||
			slices.ContainsFunc(before.node,
				func(old schema) bool { return isMultiple(exactly(old.get("multipleOf")), step) })
		if !isImplied {
			findings = append(findings, found(Breaking, below(s.at, "multipleOf"),
				"%s must now be a multiple of %s.", subject(s.at), form(s.get("multipleOf"))))
		}
	}
	isBounded := lower.edgeOf(before.node, k).limit != nil || upper.edgeOf(before.node, k).limit != nil
	if isBounded && slices.ContainsFunc(before.node, func(s schema) bool { return s.has("multipleOf") }) {
		return doubted(findings) // no multiple may lie between the old bound and the new one
	}
	return findings
}

// compareCounts is for the length of a string or of an array. most is the greatest that the old shape allows.
func compareCounts(before, after shape, most int, minKeyword, maxKeyword string) (findings []Change) {
	report := func(keyword, words string, bound int) {
		at := after.placeOf(keyword)
		findings = append(findings,
			found(Breaking, at, "%s must now have a length of %s %d.", subject(at), words, bound))
	}
	if bound := after.least(minKeyword); bound > before.least(minKeyword) {
		report(minKeyword, lower.atLimit, bound)
	}
	if bound := after.most(maxKeyword); bound < most {
		report(maxKeyword, upper.atLimit, bound)
	}
	return findings
}
