// Package jsregexp checks the syntax of a pattern as JavaScript's new RegExp(pattern, "u") does.
//
// It follows the grammar of ECMA-262 (2024) in Unicode mode, in one pass. The Go engines that offer that mode accept
// much that JavaScript refuses, such as a lone brace or a needless backslash, so only their property tables are used.
// Inline flags and repeated group names came in 2025, and are refused, since Node.js before 23 refuses them.
package jsregexp

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

type parser struct {
	rest string
	// open has an entry for each group that is not closed, and says whether a quantifier may follow it.
	open   []bool
	groups int
	names  map[string]bool
	// References may come before their groups, so they are checked at the end.
	highestReference string
	namedReferences  []string
}

// Check returns what is wrong with a pattern, or nil. The error quotes nothing of it.
func Check(pattern string) error {
	p := &parser{rest: pattern, names: map[string]bool{}}
	for mayRepeat := false; p.rest != ""; {
		var err error
		if mayRepeat, err = p.term(mayRepeat); err != nil {
			return err
		}
	}
	return p.finish()
}

func (p *parser) eat(prefixes ...string) bool {
	for _, prefix := range prefixes {
		if rest, found := strings.CutPrefix(p.rest, prefix); found {
			p.rest = rest
			return true
		}
	}
	return false
}

// match consumes what an anchored expression matches, and returns its groups, or nil.
func (p *parser) match(expression *regexp.Regexp) []string {
	groups := expression.FindStringSubmatch(p.rest)
	if groups != nil {
		p.rest = p.rest[len(groups[0]):]
	}
	return groups
}

func (p *parser) next() rune {
	r, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	return r
}

// term consumes one piece, and reports whether a quantifier may follow it.
func (p *parser) term(afterAtom bool) (mayRepeat bool, _ error) {
	switch p.next() {
	case '^', '$', '|':
		return false, nil
	case '*', '+', '?':
		return false, p.quantifier(afterAtom)
	case '{':
		return false, cmp.Or(p.counts(), p.quantifier(afterAtom))
	case '}', ']':
		return false, errors.New("a closing brace or bracket has no backslash")
	case '(':
		return false, p.openGroup()
	case ')':
		if len(p.open) == 0 {
			return false, errors.New("a parenthesis closes no group")
		}
		mayRepeat, p.open = p.open[len(p.open)-1], p.open[:len(p.open)-1]
		return mayRepeat, nil
	case '[':
		return true, p.class()
	case '\\':
		if p.eat("b", "B") {
			return false, nil
		}
		return true, p.atomEscape()
	}
	return true, nil
}

func (p *parser) quantifier(afterAtom bool) error {
	if !afterAtom {
		return errors.New("a quantifier has nothing to repeat")
	}
	p.eat("?")
	return nil
}

var bracedCounts = regexp.MustCompile(`^(\d+)(?:,(\d*))?\}`)

func (p *parser) counts() error {
	counts := p.match(bracedCounts)
	switch {
	case counts == nil:
		return errors.New("an opening brace has no backslash")
	case counts[2] != "" && isGreater(counts[1], counts[2]):
		return errors.New("the numbers of a quantifier are out of order")
	}
	return nil
}

// isGreater compares decimal numbers of any length.
func isGreater(a, b string) bool {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) > 0
}

func (p *parser) openGroup() error {
	isLookaround := p.eat("?=", "?!", "?<=", "?<!")
	p.open = append(p.open, !isLookaround)
	switch {
	case isLookaround, p.eat("?:"):
		return nil
	case p.eat("?<"):
		name, err := p.groupName()
		if err == nil && p.names[name] {
			return errors.New("two groups have the same name")
		}
		p.names[name] = true
		p.groups++
		return err
	case p.eat("?"):
		return errors.New("a group has inline flags, or a form that JavaScript lacks")
	}
	p.groups++
	return nil
}

func (p *parser) class() error {
	p.eat("^")
	for !p.eat("]") {
		first, err := p.classAtom()
		if err != nil {
			return err
		}
		if strings.HasPrefix(p.rest, "-]") || !p.eat("-") {
			continue
		}
		last, err := p.classAtom()
		switch {
		case err != nil:
			return err
		case first == aSet || last == aSet:
			return errors.New("a class such as \\w is one end of a range")
		case first > last:
			return errors.New("the ends of a range are out of order")
		}
	}
	return nil
}

func (p *parser) classAtom() (rune, error) {
	switch {
	case p.rest == "":
		return 0, errors.New("a character class is not closed")
	case p.eat(`\b`):
		return '\b', nil
	case p.eat(`\-`):
		return '-', nil
	case p.eat(`\`):
		return p.escape()
	}
	return p.next(), nil
}

// maxGroups is V8's limit.
const maxGroups = 1<<15 - 1

func (p *parser) finish() error {
	switch {
	case len(p.open) > 0:
		return errors.New("a group is not closed")
	case p.groups > maxGroups:
		return errors.New("it has too many groups")
	case isGreater(p.highestReference, strconv.Itoa(p.groups)),
		slices.ContainsFunc(p.namedReferences, func(name string) bool { return !p.names[name] }):
		return errors.New("a backreference refers to no group")
	}
	return nil
}
