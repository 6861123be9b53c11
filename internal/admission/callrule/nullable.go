package callrule

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// nullable is what objects and built lists share: the members that a reading may leave out.
type nullable struct {
	call  *call
	nulls nullsByKey
	// count is the choice for their number.
	count *choice
}

// nullsByKey has the choice for each such member, by its name or its index.
type nullsByKey map[ref.Val]*choice

func (n *nullable) nullAt(key ref.Val) *choice {
	switch key.(type) {
	case types.String, types.Int: // a rule may look up any value, and not all can be hashed
		return n.nulls[key]
	}
	return nil
}

// Includes implements expression.Ambiguous.
func (n *nullable) Includes(key ref.Val) bool { return !n.call.isAbsent(n.nullAt(key)) }

// PartFor implements expression.Ambiguous.
func (n *nullable) PartFor(key ref.Val, build func() ref.Val) (_ ref.Val, isIncluded bool) {
	return n.call.partFor(n.nullAt(key), build)
}

// Collect implements expression.Ambiguous.
func (n *nullable) Collect(parts ref.Val) ref.Val { return n.call.collect(parts) }

func (n *nullable) sizeOf(whole traits.Sizer) ref.Val {
	size, _ := whole.Size().(types.Int)
	if len(n.nulls) == 0 {
		return size
	}
	if n.count == nil {
		n.count = n.call.countOf(slices.Collect(maps.Values(n.nulls)))
	}
	return size - types.Int(n.call.countAbsent(n.count))
}
