package jsregexp

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"

	"github.com/dlclark/regexp2/v2/syntax"
)

// aSet stands for an escape that matches many characters, such as \d.
const aSet rune = -1

var (
	reference     = regexp.MustCompile(`^[1-9]\d*`)
	property      = regexp.MustCompile(`^\{[\w=]{1,100}\}`)
	controlLetter = regexp.MustCompile(`^[A-Za-z]`)
	twoHexDigits  = regexp.MustCompile(`^([[:xdigit:]]{2})`)
	codePoint     = regexp.MustCompile(`^([[:xdigit:]]{4})|^\{([[:xdigit:]]+)\}`)
	surrogatePair = regexp.MustCompile(`^(?i:(d[89ab][[:xdigit:]]{2}))\\u(?i:(d[c-f][[:xdigit:]]{2}))`)

	errEscape = errors.New("it has a backslash escape that JavaScript does not allow")
)

// atomEscape consumes what follows a backslash outside a class.
func (p *parser) atomEscape() error {
	if number := p.match(reference); number != nil {
		if isGreater(number[0], p.highestReference) {
			p.highestReference = number[0]
		}
		return nil
	}
	if p.eat("k<") {
		name, err := p.groupName()
		p.namedReferences = append(p.namedReferences, name)
		return err
	}
	_, err := p.escape()
	return err
}

// escape consumes what may follow a backslash anywhere, and returns the character that it stands for.
func (p *parser) escape() (rune, error) {
	switch r := p.next(); {
	case strings.ContainsRune(`^$\.*+?()[]{}|/`, r):
		return r, nil
	case strings.ContainsRune("dDsSwW", r):
		return aSet, nil
	case strings.ContainsRune("tnvfr", r):
		return rune("\t\n\v\f\r"[strings.IndexRune("tnvfr", r)]), nil
	case r == 'p', r == 'P':
		if name := p.match(property); name != nil && isProperty(name[0]) {
			return aSet, nil
		}
		return 0, errors.New(`a Unicode property is not written like \p{L} or \p{Script=Greek}`)
	case r == 'c':
		if letter := p.match(controlLetter); letter != nil {
			return rune(letter[0][0] % 32), nil
		}
	case r == '0':
		if p.rest == "" || p.rest[0] < '0' || p.rest[0] > '9' {
			return 0, nil
		}
	case r == 'x':
		if digits := p.match(twoHexDigits); digits != nil {
			return hexadecimal(digits[1]), nil
		}
	case r == 'u':
		return p.unicodeEscape()
	}
	return 0, errEscape
}

func (p *parser) unicodeEscape() (rune, error) {
	if pair := p.match(surrogatePair); pair != nil {
		return utf16.DecodeRune(hexadecimal(pair[1]), hexadecimal(pair[2])), nil
	}
	if digits := p.match(codePoint); digits != nil && hexadecimal(digits[1]+digits[2]) <= unicode.MaxRune {
		return hexadecimal(digits[1] + digits[2]), nil
	}
	return 0, errEscape
}

// hexadecimal gives the largest rune for a number that is too large.
func hexadecimal(digits string) rune {
	value, _ := strconv.ParseInt(digits, 16, 32)
	return rune(value)
}

// groupName consumes an identifier, and the ">" after it.
func (p *parser) groupName() (string, error) {
	const zeroWidthNonJoiner, zeroWidthJoiner = '\u200C', '\u200D'
	var name strings.Builder
	for name.Len() == 0 || !p.eat(">") {
		r := p.next()
		if r == '\\' && p.eat("u") {
			r, _ = p.unicodeEscape() // zero is no letter
		}
		mayBegin := r == '$' || r == '_' || unicode.In(r, unicode.L, unicode.Nl, unicode.Other_ID_Start)
		mayFollow := r == zeroWidthNonJoiner || r == zeroWidthJoiner ||
			unicode.In(r, unicode.Mn, unicode.Mc, unicode.Nd, unicode.Pc, unicode.Other_ID_Continue)
		if !mayBegin && (!mayFollow || name.Len() == 0) {
			return "", errors.New("the name of a group is not a valid identifier")
		}
		name.WriteRune(r)
	}
	return name.String(), nil
}

// knownProperties holds only valid names, so it stays small. Looking one up builds its whole table.
var knownProperties sync.Map

// isProperty takes a name in braces.
func isProperty(name string) bool {
	if _, known := knownProperties.Load(name); known {
		return true
	}
	if _, err := syntax.Parse(`\p`+name,
		syntax.ParseOptions{RegexOptions: syntax.ECMAScript | syntax.Unicode}); err != nil {
		return false
	}
	knownProperties.Store(strings.Clone(name), true)
	return true
}
