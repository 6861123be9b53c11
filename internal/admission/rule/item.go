package rule

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Tools and content are judged, approved and recorded alike, and by name. So the two must not share a name, while a
// tool may be called anything, even prompt/review. Three spellings follow from that:
//
//	         name                   public name     label
//	tool     get                    get             get
//	tool     prompt/review          prompt/review   tool/prompt/review
//	content  MARK + prompt/review   prompt/review   prompt/review
//
// Names are keys, public names are for specs and programs, and labels are for people.

// contentMark is a character that Unicode reserves for a program's internal use. It sorts after every other.
const contentMark = "\U0010FFFF"

// ContentName returns the name of the content that has a public name.
func ContentName(public string) string { return contentMark + public }

// IsContent reports whether a name is that of content.
func IsContent(name string) bool { return strings.HasPrefix(name, contentMark) }

// PublicName undoes ContentName, and leaves the name of a tool as it is.
func PublicName(name string) string { return strings.TrimPrefix(name, contentMark) }

// KindOf returns the kind of the item with a name. It is nil for content of a later release.
func KindOf(name string) *wire.Kind {
	if IsContent(name) {
		return wire.KindOf(PublicName(name))
	}
	return wire.Tool
}

// NameIn returns the name of the item that has a definition, or "".
func NameIn(definition []byte) string {
	if kind, listed := wire.ContentIn(definition); kind != nil {
		return ContentName(kind.NameOf(listed))
	}
	return wire.NameOf(definition)
}

// ParseName returns the name that a person means by prompt/review, by tool/get, or by get.
func ParseName(typed string) string {
	if wire.KindOf(typed) != nil {
		return ContentName(typed)
	}
	return strings.TrimPrefix(typed, wire.Tool.Prefix)
}

const maxLabelBytes = 256

// Label returns a name for people, escaped and bounded. ParseName takes it back, unless that has changed it.
func Label(name string) string {
	if !IsContent(name) {
		return toolLabel(safetext.Line(name, maxLabelBytes))
	}
	label := safetext.Escape(PublicName(name))
	if len(label) <= maxLabelBytes {
		return label
	}
	// Long URIs often differ only at their ends.
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%x", safetext.Bound(label, maxLabelBytes-8), sum[:4])
}

// Quote returns a label for use inside a sentence.
func Quote(name string) string { return safetext.Quote(Label(name)) }

func toolLabel(escaped string) string {
	if ParseName(escaped) == escaped {
		return escaped
	}
	return safetext.Bound(wire.Tool.Prefix+escaped, maxLabelBytes)
}

// SplitContent takes items that are sorted by name.
func SplitContent[T interface{ IsContent() bool }](items []T) (tools, content []T) {
	i, _ := slices.BinarySearchFunc(items, true, func(item T, _ bool) int {
		if item.IsContent() {
			return 1
		}
		return -1
	})
	return items[:i:i], items[i:]
}

// Item identifies something that a server declares to a model. Verdicts and history are keyed by it.
type Item struct {
	// Label is safe to show.
	Label string
}

// ItemLabelled returns the item with this label.
func ItemLabelled(label string) Item { return Item{label} }

// ItemNamed returns the item with this name.
func ItemNamed(name string) Item { return Item{Label(name)} }

// Item returns the key of the tool or the content.
func (t *Tool) Item() Item { return Item{t.Label()} }

// IsContent reports whether the item is anything but a tool.
func (i Item) IsContent() bool { return wire.KindOf(i.Label) != nil }

// Noun is "tool" or "content", for a sentence about the item.
func (i Item) Noun() string {
	if i.IsContent() {
		return "content"
	}
	return "tool"
}

// MarshalText gives the stored form, which is an escaped name.
func (i Item) MarshalText() ([]byte, error) { return []byte(ParseName(i.Label)), nil }

// UnmarshalText reads the stored form.
func (i *Item) UnmarshalText(text []byte) error {
	i.Label = PublicName(string(text))
	if !IsContent(string(text)) {
		i.Label = toolLabel(i.Label)
	}
	return nil
}

// CompareItems puts tools first.
func CompareItems(a, b Item) int { return cmp.Compare(ParseName(a.Label), ParseName(b.Label)) }
