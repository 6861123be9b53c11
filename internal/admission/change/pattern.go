package change

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// pattern is nil inside if Go's engine does not know the expression, or if its program would be large.
type pattern struct {
	*regexp.Regexp
	size int
}

// A short pattern with repeats can compile to hundreds of megabytes.
const maxPatternBytes, maxPatternSize, stepsPerInstruction = 512, 2000, 8

// hasFlags finds (?i) and the like. Go folds the case of a range one character at a time.
var hasFlags = regexp.MustCompile(`\(\?[a-zA-Z-]`)

// matches uses Go's engine, whose time is linear.
func (c *comparison) matches(keyword any, words string) answer {
	source, _ := keyword.(string)
	if len(source) > maxPatternBytes || hasFlags.MatchString(source) {
		return maybe
	}
	p, isKnown := c.patterns[source]
	if !isKnown {
		p = c.compile(source)
		c.patterns[source] = p
	}
	if p.Regexp == nil || !c.spend(1+p.size*len(words)/32) {
		return maybe
	}
	return answerOf(p.MatchString(words))
}

func (c *comparison) compile(source string) (p pattern) {
	// One escape, such as \pL, can stand for a table of some kilobytes.
	if !c.spend(len(source) + 500*strings.Count(strings.ToLower(source), `\p`)) {
		return p
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return p
	}
	p.size = sizeOf(parsed)
	if p.size <= maxPatternSize && c.spend(stepsPerInstruction*p.size) {
		p.Regexp, _ = regexp.Compile(source) // it has just been parsed
	}
	return p
}

func sizeOf(expression *syntax.Regexp) int {
	size := 1 + len(expression.Rune)
	for _, part := range expression.Sub {
		size += sizeOf(part)
	}
	return min(size*max(expression.Min, expression.Max, 1), maxPatternSize+1)
}
