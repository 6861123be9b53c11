package change

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// compareInputs finds the calls that were valid, and are refused now. A finding is Breaking if there is such a call,
// and Unknown if that is not certain. Where there is no finding, there is no such call.
func (c *comparison) compareInputs(before, after object) []Change {
	const member = "inputSchema"
	if form(before[member]) == form(after[member]) {
		return nil
	}
	earlier, wasReadable := rootOf(before, member)
	later, isReadable := rootOf(after, member)
	if !wasReadable || !isReadable {
		return []Change{tooComplex("/" + member)[0].endingPin()}
	}
	return c.compareNodes(node{earlier}, node{later})
}

func (c *comparison) compareNodes(before, after node) []Change {
	if len(after) == 0 || c.areSame(before, after) {
		return nil
	}
	return c.once([2]string{before.key(), after.key()}, func() (findings []Change) {
		earlier, later := c.shapesOf(before), c.shapesOf(after)
		if earlier.isIncomplete || later.isIncomplete {
			return tooComplex(after[0].at)
		}
		retyped := found(Breaking, after.placeOf("type"), "%s was %s, and is now %s.",
			subject(after[0].at), earlier.kinds(), later.kinds()).endingPin()
		if earlier.kinds()&null == 0 && earlier.mayBeNull() && !later.mayBeNull() {
			findings = append(findings, found(Unknown, before.placeOf("nullable"),
				"%s is no longer nullable, so the server may refuse null.", subject(after[0].at)))
		}
		for _, old := range earlier.all {
			for k := range old.kinds.each {
				switch {
				case !c.spend(1 + len(old.node) + len(later.all)):
					return append(findings, tooComplex(after[0].at)...)
				case old.isRoot() && k != record: // arguments are an object
				case !c.isInhabited(old, k, lookAhead):
				case later.keepsType(old, k) && later.kinds()&earlier.kinds() != 0:
					findings = append(findings, c.compareKind(old, after, k)...)
				case k == null && later.kinds()&null == 0 && later.mayBeNull():
					findings = append(findings, found(Unknown, after.placeOf("nullable"),
						"%s now takes null only if the server follows nullable.", subject(after[0].at)))
				case c.mayRefuseAll(old, k):
					findings = append(findings, doubted([]Change{retyped})...)
				default:
					findings = append(findings, retyped)
				}
			}
		}
		return findings
	})
}

// keepsType is also true if only a narrower enum has lost a kind. An enum without a type has those of its values.
func (s shapes) keepsType(old shape, k kind) bool {
	promised := s.promisedKinds()
	if old.types == anyKind || k == fraction && promised&integer != 0 {
		return s.types()&k != 0
	}
	return promised&k != 0
}

// mayRefuseAll reports whether a shape may take no value of a kind, although it seems to.
func (c *comparison) mayRefuseAll(old shape, k kind) bool {
	if values, isFinite := c.valuesOf(old, k); isFinite {
		return !slices.ContainsFunc(values, func(value any) bool { return c.takes(old.node, value) == yes })
	}
	return slices.ContainsFunc(old.node, func(s schema) bool { return s.has("not") || s.has("if") }) ||
		slices.ContainsFunc(old.choices, func(chosen choice) bool { return c.mayFitSibling(old, k, chosen) })
}

// compareKind is about the values of one kind that one old shape takes.
func (c *comparison) compareKind(old shape, after node, k kind) []Change {
	if values, isFinite := c.valuesOf(old, k); isFinite {
		return c.compareValues(old, after, values)
	}
	findings := c.compareWithUnion(old, after, k)
	if len(findings) == 0 || k != integer {
		return findings
	}
	// Several new branches may cover a small range together.
	if values := integersIn(old.node); values != nil {
		exact := c.compareValues(old, after, values)
		if len(exact) == 0 || findings[0].Class != Breaking {
			return exact
		}
	}
	return findings
}

func (c *comparison) compareValues(old shape, after node, values []any) []Change {
	var refused, doubtful []any
	for _, value := range values {
		if !c.spend(1) {
			return tooComplex(after[0].at)
		}
		was, is := c.takes(old.node, value), c.takes(after, value)
		switch {
		case was == no || is == yes:
		case was == yes && is == no:
			refused = append(refused, value)
		default:
			doubtful = append(doubtful, value)
		}
	}
	switch name := subject(after[0].at); {
	case len(refused) > 0:
		return []Change{
			found(Breaking, c.placeThatRefuses(after, refused[0]), "%s no longer takes %s.", name, c.someOf(refused)),
		}
	case len(doubtful) > 0:
		return []Change{
			found(Unknown, c.placeThatRefuses(after, doubtful[0]), "%s may no longer take %s.", name,
				c.someOf(doubtful)),
		}
	}
	return nil
}

// placeThatRefuses returns that of a keyword, or the node's own if it has several shapes.
func (c *comparison) placeThatRefuses(n node, value any) string {
	all := c.shapesOf(n).all
	if len(all) != 1 {
		return n[0].at
	}
	for _, s := range slices.Backward(all[0].node) {
		for _, name := range s.constraints() {
			if c.spend(1) && keywords[name].limits&kindOf(value) != 0 && c.passes(s, name, value, 0) != yes {
				return below(s.at, name)
			}
		}
	}
	return n[0].at
}

func (c *comparison) someOf(values []any) string {
	const maxBytes = 120
	var forms []string
	for _, value := range values[:min(len(values), maxBytes)] {
		forms = append(forms, c.costlyForm(value))
	}
	return safetext.Bound(strings.Join(forms, ", "), maxBytes)
}

// compareWithUnion looks for a new shape that takes all that the old one took. Otherwise it reports on the nearest.
func (c *comparison) compareWithUnion(old shape, after node, k kind) []Change {
	candidates := slices.DeleteFunc(slices.Clone(c.shapesOf(after).all), func(s shape) bool { return s.types&k == 0 })
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, func(s shape) bool {
			return c.spend(1) && c.areDisjoint(old, s, k, lookAhead)
		})
	}
	if len(candidates) == 0 {
		narrowed := found(Breaking, after[0].at, "%s no longer takes one of its forms.", subject(after[0].at))
		narrowed.EndsPin = k == record
		if c.mayRefuseAll(old, k) {
			return doubted([]Change{narrowed})
		}
		return []Change{narrowed}
	}
	var nearest []Change
	for _, candidate := range candidates {
		findings := c.compareShapes(old, candidate, k)
		if len(findings) == 0 {
			return nil
		}
		if nearest == nil || isNearer(findings, nearest) {
			nearest = findings
		}
	}
	if len(candidates) > 1 {
		return doubted(nearest) // each may take what the others refuse
	}
	return nearest
}

func isNearer(a, b []Change) bool {
	total := func(findings []Change) (pinEnders, sum int) {
		for _, finding := range findings {
			sum += weight(finding)
			if finding.EndsPin {
				pinEnders++
			}
		}
		return pinEnders, sum
	}
	endersOfA, sumOfA := total(a)
	endersOfB, sumOfB := total(b)
	return cmp.Or(endersOfA-endersOfB, sumOfA-sumOfB) < 0
}

func (c *comparison) compareShapes(old, later shape, k kind) (findings []Change) {
	if !c.spend(1 + len(old.node)*len(later.node)) {
		return tooComplex(later.at())
	}
	switch k {
	case text:
		findings = compareCounts(old, later, old.most("maxLength"), "minLength", "maxLength")
	case array:
		findings = c.compareArrays(old, later)
	case record:
		findings = c.compareObjects(old, later)
	default:
		findings = compareNumbers(old, later, k)
	}
	findings = slices.Concat(findings, c.compareListed(old, later, k), c.compareOpaque(old, later, k))
	if len(findings) > 0 && k != record && len(c.hiddenLimits(old, k)) > 0 {
		return doubted(findings)
	}
	return findings
}

// compareListed takes an old shape that lists no values.
func (c *comparison) compareListed(old, later shape, k kind) []Change {
	if c.listIn(later.node) == nil {
		return nil
	}
	at := later.placeOf(listingKeywords...)
	findings := []Change{found(Breaking, at, "%s now takes only the values that are listed.", subject(at))}
	isBounded := lower.edgeOf(old.node, k).limit != nil && upper.edgeOf(old.node, k).limit != nil
	if k == array || k == record || k&number != 0 && isBounded {
		return doubted(findings) // the list may have them all
	}
	return findings
}
