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

// checkVisited doubts the call if a loop comes to another spelling of a declared key, or of one that the rule seeks.
// The loop may compare that key or copy it, which checkSpelling would not see.
func (o *object) checkVisited(key ref.Val) {
	name, _ := key.(types.String)
	c, visited := o.call, string(name)
	if c.doubt != nil || o.undeclared == nil || o.at.declares(visited) {
		return
	}
	form := loosen(visited)
	if declared := o.at.declaredAs(loose, form); declared != "" {
		c.doubt = misspelled(visited, declared)
	} else if sought := c.soughtKeys[form]; sought != nil && !slices.Contains(sought, visited) {
		c.doubt = errOtherSpelling
	}
}

func byLooseForm(keys []string) map[string][]string {
	forms := map[string][]string{}
	for _, key := range keys {
		forms[loosen(key)] = append(forms[loosen(key)], key)
	}
	return forms
}

// The key that was asked for may come from a header, so it is not named.
const errOtherSpelling expression.Refusal = "a key differs from one that the rule reads only in case or punctuation"
