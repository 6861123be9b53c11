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
	loose := loosen(key)
	o.undeclared[loose] = append(o.undeclared[loose], key)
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

// The key that was asked for may come from a header, so it is not named.
const errOtherSpelling expression.Refusal = "a key differs from one that the rule reads only in case or punctuation"
