package callrule

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/strictjson"
)

// field stands for the values that a server reads with the same code, such as the id of each row in an array.
// It takes all their nulls in the same way.
type field struct {
	null     choice
	children map[step]*field
}

// step leads to a member, to the elements of an array or one of a tuple, or to one variant of a union.
type step struct {
	key, variant string
	index        int
}

func (c *call) childOf(parent *field, s step) *field {
	if parent.children == nil {
		parent.children = map[step]*field{}
	}
	if parent.children[s] == nil {
		c.lastFieldID++
		parent.children[s] = &field{null: choice{id: c.lastFieldID}}
	}
	return parent.children[s]
}

// fieldOf takes a value that is being decoded, or has been.
func (c *call) fieldOf(v *value) *field {
	switch {
	case v.field != nil:
	case v.parent == nil:
		v.field = &field{}
	default:
		v.field = c.childOf(c.fieldOf(v.parent), step{key: v.key, index: v.index, variant: variantOf(v)})
	}
	return v.field
}

// variantOf tells the objects apart that may fit different branches of a union: by their keys and discriminators.
func variantOf(v *value) string {
	if v.text[0] != '{' || !v.at.isUnion() {
		return ""
	}
	var members []string
	_ = strictjson.Read(v.text, func(r *strictjson.Reader) error { // the request has been read once
		return r.Members(func(key []byte) error {
			member := strconv.Quote(string(key))
			isDiscriminator := v.at.isDiscriminator(string(key))
			text, err := r.Value()
			if isDiscriminator {
				member += string(text)
			}
			members = append(members, member)
			return err
		})
	})
	slices.Sort(members)
	return strings.Join(members, ",")
}
