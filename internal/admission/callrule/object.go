package callrule

import (
	"cmp"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// object has the members that the call's reading includes.
type object struct {
	// Mapper has them all.
	traits.Mapper
	call *call
	// undeclared holds the keys that no schema names, by their loose form.
	undeclared map[string][]string
	// at has the keys that are declared.
	at place

	nulls map[types.String]*choice
	// chosen counts the choices that have been made for them.
	chosen tally
	// absentNulls spares an expression that asks for the size a choice for each null.
	absentNulls choice
}

func (o *object) addNull(key string) {
	if o.nulls == nil {
		o.nulls = map[types.String]*choice{}
	}
	o.nulls[types.String(key)] = &choice{countsIn: &o.chosen}
	o.call.hasNulls = true
}

// absentRange returns how many nulls can count as absent, given the choices for single ones.
func (o *object) absentRange() (least, most int) {
	return o.chosen.absent, o.chosen.absent + len(o.nulls) - o.chosen.made
}

// Whole implements expression.Ambiguous.
func (o *object) Whole() traits.Mapper { return o.Mapper }

// Includes implements expression.Ambiguous.
func (o *object) Includes(key ref.Val) bool {
	o.checkVisited(key)
	return o.includes(key)
}

func (o *object) includes(key ref.Val) bool {
	name, isString := key.(types.String)
	null := o.nulls[name]
	if !isString || null == nil {
		return true
	}
	least, most := 0, 1
	if o.absentNulls.isMade && !null.isMade {
		fewestInAll, mostInAll := o.absentRange()
		switch o.absentNulls.absent {
		case fewestInAll:
			most = 0
		case mostInAll:
			least = 1
		}
	}
	return o.call.choose(null, least, most) == 0
}

// Find implements traits.Mapper.
func (o *object) Find(key ref.Val) (ref.Val, bool) {
	o.checkSpelling(key)
	if !o.includes(key) {
		return nil, false
	}
	return o.Mapper.Find(key)
}

// Get implements traits.Mapper.
func (o *object) Get(key ref.Val) ref.Val {
	o.checkSpelling(key)
	if !o.includes(key) {
		return types.NewErr("no such key")
	}
	return o.Mapper.Get(key)
}

// Contains implements traits.Mapper.
func (o *object) Contains(key ref.Val) ref.Val {
	o.checkSpelling(key)
	if !o.includes(key) {
		return types.False
	}
	return o.Mapper.Contains(key)
}

// Size implements traits.Mapper.
func (o *object) Size() ref.Val {
	size, _ := o.Mapper.Size().(types.Int)
	switch {
	case o.nulls == nil:
		return size
	case len(o.nulls) >= maxReadings:
		o.call.doubt = cmp.Or[error](o.call.doubt, errManyNulls)
		return size
	case !o.absentNulls.isMade:
		least, most := o.absentRange()
		o.call.choose(&o.absentNulls, least, most)
	}
	return size - types.Int(o.absentNulls.absent)
}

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
