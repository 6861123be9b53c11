package catalog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/glob"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// content indexes a catalog's Content by name.
type content struct {
	items       map[string]ContentItem
	reasons     map[string]string
	definitions map[string]jsontext.Value
	skills      skills
}

func (c *Catalog) readContent(data map[string]string, binaryData map[string][]byte) error {
	index := c.index.Content
	c.content = content{items: map[string]ContentItem{}, reasons: map[string]string{}}
	var definitions io.Reader = strings.NewReader("{}")
	switch index.Definitions {
	case "":
	case ContentDefinitionsKey:
		definitions = strings.NewReader(data[ContentDefinitionsKey])
	case CompressedContentDefinitionsKey:
		inflated, err := gzip.NewReader(bytes.NewReader(binaryData[CompressedContentDefinitionsKey]))
		if err != nil {
			return err
		}
		definitions = io.LimitReader(inflated, maxDefinitionsBytes)
	default:
		return errors.New("the key is unknown")
	}
	if err := jsonv2.UnmarshalRead(definitions, &c.content.definitions); err != nil {
		return err
	}

	for _, item := range index.Items {
		c.content.items[item.Name] = item
		definition, isStored := c.content.definitions[item.Name]
		if isStored && !hasDigest(definition, item.Digest) {
			return fmt.Errorf("the definition of %q does not match its digest", item.Name)
		}
		for _, digest := range item.Alternatives {
			alternative, isStored := c.content.definitions[digest]
			if isStored && !hasDigest(alternative, digest) {
				return fmt.Errorf("an alternative of %q does not match its digest", item.Name)
			}
		}
	}
	for _, excluded := range index.Excluded {
		c.content.reasons[excluded.Name] = excluded.Reason
	}
	c.readSkills()
	return nil
}

// ContentItem returns the admitted content with a name such as prompt/review, if the operator has seen it.
func (c *Catalog) ContentItem(name string) (ContentItem, bool) {
	if c == nil {
		return ContentItem{}, false
	}
	item, ok := c.content.items[name]
	return item, ok
}

// ContentExclusionReason returns the rule for which content is excluded, or "" if the catalog names none.
func (c *Catalog) ContentExclusionReason(name string) string {
	if c == nil {
		return ""
	}
	isTemplate := wire.KindOf(name) == wire.Template
	if c.filters(name) || isTemplate && c.filters(PlainResources) {
		return "FilteredByPolicy"
	}
	return c.content.reasons[name]
}

func (c *Catalog) filters(name string) bool {
	return slices.ContainsFunc(c.index.Content.Exclude, func(pattern string) bool { return glob.Match(pattern, name) })
}

// IsClosed reports whether only the content that the catalog names may be served of a kind, such as "prompt".
func (c *Catalog) IsClosed(kind string) bool {
	return c == nil || slices.Contains(c.index.Content.Closed, kind)
}

// AdmitsContent reports whether some definition may be served under a name such as prompt/review.
func (c *Catalog) AdmitsContent(name string) bool {
	kind := wire.KindOf(name)
	if c == nil || kind == nil || c.ContentExclusionReason(name) != "" {
		return false
	}
	_, isItem := c.content.items[name]
	return isItem || !c.IsClosed(kind.Name) || len(c.index.Content.Approved[name]) > 0
}

// AdmitsContentDefinition reports whether the operator has admitted this very content, or its kind is not closed.
// listed is as ContentDigest takes it.
func (c *Catalog) AdmitsContentDefinition(name string, listed []byte) bool {
	if !c.AdmitsContent(name) {
		return false
	}
	item, _ := c.ContentItem(name)
	digest, err := c.ContentDigest(name, listed)
	isAdmitted := digest == item.Digest || slices.Contains(item.Alternatives, digest)
	return err == nil && (isAdmitted || !c.IsClosed(wire.KindOf(name).Name))
}

// ContentDigest takes the bytes that the backend sent: the string of its instructions, an element of a list,
// or for a view the array result.contents of resources/read.
func (c *Catalog) ContentDigest(name string, listed []byte) (string, error) {
	kind := wire.KindOf(name)
	if kind == nil {
		return "", fmt.Errorf("%q is not the name of content", name)
	}
	if kind == wire.View {
		admitted, _ := c.ContentDefinition(name)
		listedUI := jsonscan.Member(admitted, "_meta", "ui")
		listed = wire.ViewOf(strings.TrimPrefix(name, kind.Prefix), wire.HashContents(listed), listedUI)
	}
	return Digest(kind.Define(listed))
}

// ContentDefinition returns admitted content as a server would give it, unless the catalog had no room for it.
// A view has digests in place of its HTML, and in _meta.ui that of its entry in resources/list, if hosts need it.
func (c *Catalog) ContentDefinition(name string) (json.RawMessage, bool) {
	if _, isItem := c.ContentItem(name); !isItem {
		return nil, false
	}
	kind, listed := wire.ContentIn(c.content.definitions[name])
	return listed, kind != nil
}
