package callrule

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// object has the members that the call's reading includes.
type object struct {
	// Mapper has them all.
	traits.Mapper
	nullable
	// undeclared holds the keys that no schema names, by their loose form.
	undeclared map[string][]string
	// name is that of the member that holds the object, or its array.
	name string
	// at has the keys that are declared.
	at place
}

// addNull takes the value that the object is decoded from.
func (o *object) addNull(v *value, key string) {
	if o.nulls == nil {
		o.nulls = nullsByKey{}
	}
	c := o.call
	o.nulls[types.String(key)] = &c.childOf(c.fieldOf(v), step{key: key}).null
	c.hasNulls = true
}

// Whole implements expression.Ambiguous.
func (o *object) Whole() ref.Val { return o.Mapper }

// Includes implements expression.Ambiguous.
func (o *object) Includes(key ref.Val) bool {
	o.checkVisited(key)
	return o.nullable.Includes(key)
}

// PartFor implements expression.Ambiguous.
func (o *object) PartFor(key ref.Val, build func() ref.Val) (_ ref.Val, isIncluded bool) {
	o.checkVisited(key)
	return o.nullable.PartFor(key, build)
}

// Find implements traits.Mapper.
func (o *object) Find(key ref.Val) (ref.Val, bool) {
	o.checkSpelling(key)
	if !o.nullable.Includes(key) {
		return nil, false
	}
	return o.Mapper.Find(key)
}

// Get implements traits.Mapper.
func (o *object) Get(key ref.Val) ref.Val {
	o.checkSpelling(key)
	if !o.nullable.Includes(key) {
		return types.NewErr("no such key")
	}
	return o.Mapper.Get(key)
}

// Contains implements traits.Mapper.
func (o *object) Contains(key ref.Val) ref.Val {
	o.checkSpelling(key)
	if !o.nullable.Includes(key) {
		return types.False
	}
	return o.Mapper.Contains(key)
}

// Size implements traits.Mapper.
func (o *object) Size() ref.Val { return o.sizeOf(o.Mapper) }

// IsZeroValue implements traits.Zeroer.
func (o *object) IsZeroValue() bool { return o.Size() == types.IntZero }

// Iterator implements traits.Mapper.
func (o *object) Iterator() traits.Iterator {
	return &includedKeys{Iterator: o.Mapper.Iterator(), object: o}
}

type includedKeys struct {
	traits.Iterator
	object *object
	next   ref.Val
}

func (k *includedKeys) HasNext() ref.Val {
	for k.next == nil && k.Iterator.HasNext() == types.True {
		if key := k.Iterator.Next(); k.object.Includes(key) {
			k.next = key
		}
	}
	return types.Bool(k.next != nil)
}

func (k *includedKeys) Next() ref.Val {
	k.HasNext()
	key := k.next
	k.next = nil
	return key
}

// Equal implements traits.Mapper.
func (o *object) Equal(value ref.Val) ref.Val {
	other, isMap := value.(traits.Mapper)
	if !isMap || o.Size() != other.Size() {
		return types.False
	}
	for keys := other.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		own, isFound := o.Find(key)
		if !isFound || types.Equal(own, other.Get(key)) == types.False {
			return types.False
		}
	}
	return types.True
}
