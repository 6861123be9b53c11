package rule

import "cmp"

// Item identifies something that a server declares to a model. Verdicts and history are keyed by it.
type Item struct {
	Kind ItemKind
	// Name is escaped and bounded, so it is safe to show.
	Name string
}

// ItemKind says what an item is. Tools are the only kind.
type ItemKind string

// ToolItem is the kind of a tool.
const ToolItem ItemKind = "tool"

// ToolNamed returns the item of the tool with this label.
func ToolNamed(label string) Item { return Item{ToolItem, label} }

// Item returns the key of the tool.
func (t *Tool) Item() Item { return ToolNamed(t.Label()) }

// MarshalText gives the stored form, in which a tool is its bare name.
func (i Item) MarshalText() ([]byte, error) { return []byte(i.Name), nil }

// UnmarshalText reads the stored form.
func (i *Item) UnmarshalText(text []byte) error {
	*i = ToolNamed(string(text))
	return nil
}

// CompareItems orders items by kind, then name.
func CompareItems(a, b Item) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}
