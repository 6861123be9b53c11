package callrule

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
)

var separators = strings.NewReplacer("_", "", "-", "")

// loosen also gives the same for dry_run and dryRun, as Protocol Buffers and aliases do. _id stays apart from id.
func loosen(key string) string {
	key = fold(key)
	rest := strings.TrimLeft(key, "_-")
	return key[:len(key)-len(rest)] + separators.Replace(rest)
}

func (o *object) addUndeclared(key string) {
	if o.undeclared == nil {
		o.undeclared = map[string][]string{}
	}
	form := loosen(key)
	o.undeclared[form] = append(o.undeclared[form], key)
}

// checkSpelling doubts the call if the expression asks for a key, and the caller has sent another spelling of it.
// That needs no schema.
func (o *object) checkSpelling(asked ref.Val) {
	name, isString := asked.(types.String)
	if !isString || o.undeclared == nil {
		return
	}
	isOther := func(key string) bool { return key != string(name) }
	if o.call.doubt == nil && slices.ContainsFunc(o.undeclared[loosen(string(name))], isOther) {
		o.call.doubt = errOtherSpelling
	}
}

// checkVisited takes a key that a loop comes to. The loop may compare it or copy it, which checkSpelling would not see.
// Another spelling of a declared key is doubted. Of a key that the rule seeks, it asks for another evaluation.
func (o *object) checkVisited(key ref.Val) {
	name, _ := key.(types.String)
	c, visited := o.call, string(name)
	if c.doubt != nil || o.undeclared == nil || o.at.declares(visited) {
		return
	}
	if declared := o.at.declaredAs(loose, loosen(visited)); declared != "" {
		c.doubt = misspelled(visited, declared)
	}
	c.otherSpellings = max(c.otherSpellings, len(o.otherSpellingsOf(visited)))
}

// soughtKeys are those of a rule: by the name of their object, and then by their loose form.
type soughtKeys map[string]map[string][]string

func newSoughtKeys(byObject map[string][]string) soughtKeys {
	sought := soughtKeys{}
	for object, keys := range byObject {
		forms := map[string][]string{}
		for _, key := range slices.Concat(keys, byObject[expression.AnyObject]) {
			if form := loosen(key); !slices.Contains(forms[form], key) {
				forms[form] = append(forms[form], key)
			}
		}
		sought[object] = forms
	}
	return sought
}

// otherSpellingsOf returns how the rule spells a key of the object. It is nil for a key that the rule has as it is.
func (o *object) otherSpellingsOf(key string) []string {
	forms, isNamed := o.call.soughtKeys[o.name]
	if !isNamed {
		forms = o.call.soughtKeys[expression.AnyObject]
	}
	if others := forms[loosen(key)]; !slices.Contains(others, key) {
		return others
	}
	return nil
}

// respell returns the key that a server may take an undeclared one for, in the call's current spelling.
func (o *object) respell(key string) string {
	if o.call.spelling == 0 {
		return key
	}
	others := o.otherSpellingsOf(key)
	if others == nil {
		return key
	}
	return others[o.call.spelling%len(others)]
}

// The key that was asked for may come from a header, so it is not named.
const errOtherSpelling expression.Refusal = "a key differs from one that the rule reads only in case or punctuation"
