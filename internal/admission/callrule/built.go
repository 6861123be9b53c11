package callrule

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
)

// builtList is what a loop makes of an object. Like that, it has the elements that the call's reading includes.
type builtList struct {
	// Lister has them all.
	traits.Lister
	nullable
}

// fromNull is an element, or the value of an entry, that was made from a null. collect takes that mark off.
type fromNull struct {
	ref.Val
	null *choice
}

// partFor leaves it open whether a null counts as absent, unless what is made of it depends on further choices.
func (c *call) partFor(null *choice, build func() ref.Val) (_ ref.Val, isIncluded bool) {
	before := len(c.reading)
	if c.isAbsent(null) {
		return nil, false
	}
	withNull := len(c.reading)
	part := build()
	if withNull == before || len(c.reading) > withNull {
		return part, true
	}
	if marked := markedAsFrom(null, part); marked != nil {
		c.keepChoices(before)
		return marked, true
	}
	return part, true
}

// markedAsFrom returns nil for an error, and for a part that may have several members.
func markedAsFrom(null *choice, part ref.Val) ref.Val {
	container, isContainer := part.(traits.Sizer)
	_, isAmbiguous := part.(expression.Ambiguous)
	switch {
	case !isContainer || isAmbiguous:
		return nil
	case container.Size() == types.IntZero:
		return part
	case container.Size() != types.IntOne:
		return nil
	}
	switch part := part.(type) {
	case traits.Lister:
		return types.NewRefValList(expression.LazyAdapter, []ref.Val{fromNull{part.Get(types.IntZero), null}})
	case traits.Mapper:
		if key, isString := part.Iterator().Next().(types.String); isString { // 1 and 1.0 would be one key
			return types.NewRefValMap(expression.LazyAdapter, map[ref.Val]ref.Val{key: fromNull{part.Get(key), null}})
		}
	}
	return nil
}

func (c *call) collect(parts ref.Val) ref.Val {
	nulls := nullsByKey{}
	unmarked := func(key, value ref.Val) ref.Val {
		if marked, isFromNull := value.(fromNull); isFromNull {
			value, nulls[key] = marked.Val, marked.null
		}
		return value
	}
	switch parts := parts.(type) {
	case traits.Lister:
		var all []ref.Val
		for elements := parts.Iterator(); elements.HasNext() == types.True; {
			all = append(all, unmarked(types.Int(len(all)), elements.Next()))
		}
		return &builtList{
			Lister:   types.NewRefValList(expression.LazyAdapter, all),
			nullable: nullable{call: c, nulls: nulls},
		}
	case traits.Mapper:
		all := map[ref.Val]ref.Val{}
		for keys := parts.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			all[key] = unmarked(key, parts.Get(key))
		}
		return &object{
			Mapper:   types.NewRefValMap(expression.LazyAdapter, all),
			nullable: nullable{call: c, nulls: nulls},
		}
	}
	return parts
}

// Whole implements expression.Ambiguous.
func (l *builtList) Whole() ref.Val { return l.Lister }

// Contains implements traits.Lister.
func (l *builtList) Contains(element ref.Val) ref.Val { return expression.Contains(l, element) }

// Size implements traits.Lister.
func (l *builtList) Size() ref.Val { return l.sizeOf(l.Lister) }

// IsZeroValue implements traits.Zeroer.
func (l *builtList) IsZeroValue() bool { return l.Size() == types.IntZero }

// Equal implements traits.Lister.
func (l *builtList) Equal(value ref.Val) ref.Val {
	if other, isList := value.(traits.Lister); !isList || l.Size() != other.Size() {
		return types.False
	}
	return l.settled().Equal(value)
}

// Get implements traits.Lister.
func (l *builtList) Get(index ref.Val) ref.Val { return l.settled().Get(index) }

// Iterator implements traits.Lister.
func (l *builtList) Iterator() traits.Iterator { return l.settled().Iterator() }

func (l *builtList) settled() traits.Lister {
	list, _ := expression.Settled(l).(traits.Lister)
	return list
}
