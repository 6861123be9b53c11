package callrule

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/internal/strictjson"
)

const maxDepth = 100

const (
	errTooDeep  expression.Refusal = "the arguments are nested deeper than the limit of 100 levels"
	errTwinKeys expression.Refusal = "the arguments have two keys that differ only in letter case"
)

func misspelled(key, known string) expression.Refusal {
	return expression.Refusal(fmt.Sprintf("a server could take the key %s for %s",
		safetext.Quote(key), safetext.Quote(known)))
}

// fold returns the same for all keys that some parser takes for one. Go's ignores case, and C's ends at a NUL.
func fold(key string) string {
	key, _, _ = strings.Cut(key, "\x00")
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, key)
}

// checkKeys refuses a key, at any depth, that differs only in case from another one or from a declared one.
func checkKeys(arguments []byte, at place) error {
	return strictjson.Read(arguments, func(r *strictjson.Reader) error {
		return (&keyChecker{Reader: r}).check(at, 1)
	})
}

type keyChecker struct {
	*strictjson.Reader
	// undeclared holds the hashes of the folded keys in the open objects that no schema names.
	undeclared []uint64
}

var keySeed = maphash.MakeSeed()

func (c *keyChecker) check(at place, depth int) error {
	switch {
	case !c.isAtContainer():
		return c.Skip()
	case depth > maxDepth:
		return errTooDeep
	case c.Peek() == '[':
		element := at.element()
		return c.Elements(func() error { return c.check(element, depth+1) })
	}
	first := len(c.undeclared)
	err := c.Members(func(text []byte) error {
		key := string(text)
		if !at.declares(key) { // a tool may declare both -n and -N
			form := fold(key)
			if declared := at.declaredAs(folded, form); declared != "" {
				return misspelled(key, declared)
			}
			c.undeclared = append(c.undeclared, maphash.String(keySeed, form))
		}
		if !c.isAtContainer() {
			return c.Skip()
		}
		return c.check(at.member(key), depth+1)
	})
	own := c.undeclared[first:]
	c.undeclared = c.undeclared[:first]
	slices.Sort(own)
	if err == nil && len(slices.Compact(own)) < len(own) {
		return errTwinKeys
	}
	return err
}

func (c *keyChecker) isAtContainer() bool { return c.Peek() == '{' || c.Peek() == '[' }
