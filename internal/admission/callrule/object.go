package callrule

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
)

// object doubts the call if the expression asks for a key, and the caller has sent another spelling of it.
// That needs no schema.
type object struct {
	traits.Mapper
	call *call
	// undeclared holds the keys that no schema names, by their loose form.
	undeclared map[string][]string
}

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

// Find implements traits.Mapper.
func (o *object) Find(key ref.Val) (ref.Val, bool) {
	o.checkSpelling(key)
	return o.Mapper.Find(key)
}

// Get implements traits.Mapper.
func (o *object) Get(key ref.Val) ref.Val {
	o.checkSpelling(key)
	return o.Mapper.Get(key)
}

// Contains implements traits.Mapper.
func (o *object) Contains(key ref.Val) ref.Val {
	o.checkSpelling(key)
	return o.Mapper.Contains(key)
}
