package catalog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Catalog is one version of a backend's admitted catalog. It is safe for concurrent use,
// and must not be changed. The methods of a nil *Catalog deny everything.
type Catalog struct {
	index       Index
	byName      map[string]*Tool
	definitions map[string]json.RawMessage
	// reasons is by the name as an Exclusion shows it.
	reasons map[string]string
	content content
}

// FromConfigMap reads a ConfigMap's Data and BinaryData. It refuses one that does not match its own digest.
func FromConfigMap(data map[string]string, binaryData map[string][]byte) (*Catalog, error) {
	c := &Catalog{definitions: map[string]json.RawMessage{}, reasons: map[string]string{}}
	text, hasIndex := data[IndexKey]
	if !hasIndex {
		return nil, fmt.Errorf("%s is missing", IndexKey)
	}
	if err := json.Unmarshal([]byte(text), &c.index); err != nil {
		return nil, fmt.Errorf("reading %s: %w", IndexKey, err)
	}
	if c.index.Format != Format {
		return nil, fmt.Errorf("%s has format %d, and this reader knows format %d", IndexKey, c.index.Format, Format)
	}
	if !canonical.HoldsOwnDigest(data, binaryData, IndexKey, c.index.Digest) {
		return nil, fmt.Errorf(
			"the catalog does not match the digest in %s, so one of its keys was edited, added or left out", IndexKey)
	}
	c.byName = byName(c.index.Tools)
	for _, excluded := range c.index.Excluded {
		c.reasons[excluded.Name] = excluded.Reason
	}
	for _, list := range []struct {
		key   string
		tools []Tool
	}{{c.index.Definitions, c.index.Tools}, {c.index.GuardedDefinitions, c.index.Guarded}} {
		var err error
		switch list.key {
		case "":
		case DefinitionsKey, GuardedDefinitionsKey:
			err = c.readDefinitions(strings.NewReader(data[list.key]), list.tools)
		case CompressedDefinitionsKey, CompressedGuardedDefinitionsKey:
			err = c.readCompressedDefinitions(binaryData[list.key], list.tools)
		default:
			return nil, fmt.Errorf("%s names the unknown definitions key %q", IndexKey, list.key)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", list.key, err)
		}
	}
	if err := c.readContent(data, binaryData); err != nil {
		return nil, fmt.Errorf("reading %s: %w", c.index.Content.Definitions, err)
	}
	return c, nil
}

func byName(tools []Tool) map[string]*Tool {
	index := make(map[string]*Tool, len(tools))
	for i := range tools {
		index[tools[i].Name] = &tools[i]
	}
	return index
}

// WithGuarded returns the catalog for a reader that meets some needs. In it, each guarded tool that has no other
// need is admitted, and stands among the index's Tools.
func (c *Catalog) WithGuarded(met ...Need) *Catalog {
	if c == nil || len(c.index.Guarded) == 0 {
		return c
	}
	view := *c
	view.index.Tools, view.index.Guarded = slices.Clone(c.index.Tools), nil
	for _, tool := range c.index.Guarded {
		isUnmet := func(need Need) bool { return !slices.Contains(met, need) }
		if len(tool.Needs) == 0 || slices.ContainsFunc(tool.Needs, isUnmet) {
			view.index.Guarded = append(view.index.Guarded, tool)
		} else {
			view.index.Tools = append(view.index.Tools, tool)
		}
	}
	slices.SortFunc(view.index.Tools, func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	view.byName = byName(view.index.Tools)
	return &view
}

// maxDefinitionsBytes is far above what a listing of 32 MiB can become.
const maxDefinitionsBytes = 256 << 20

func (c *Catalog) readCompressedDefinitions(content []byte, tools []Tool) error {
	inflated, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return err
	}
	return c.readDefinitions(io.LimitReader(inflated, maxDefinitionsBytes), tools)
}

// readDefinitions goes tool by tool, so that the inflated list is in memory only once.
func (c *Catalog) readDefinitions(list io.Reader, tools []Tool) error {
	var result struct {
		Tools []jsontext.Value `json:"tools"`
	}
	if err := jsonv2.UnmarshalRead(list, &result); err != nil {
		return err
	}
	if len(result.Tools) != len(tools) {
		return fmt.Errorf("it has %d tools, and %s has %d", len(result.Tools), IndexKey, len(tools))
	}
	for i, tool := range tools {
		if !hasDigest(result.Tools[i], tool.Digest) {
			return fmt.Errorf("the definition of %q does not match its digest", tool.Name)
		}
		c.definitions[tool.Name] = json.RawMessage(result.Tools[i])
	}
	return nil
}

func hasDigest(definition []byte, want string) bool {
	if canonical.Digest(definition) == want { // already in canonical form
		return true
	}
	digest, err := Digest(definition)
	return err == nil && digest == want
}

// Digest returns the digest of a tool definition: SHA-256 over its RFC 8785 form, with exact numbers.
func Digest(definition []byte) (string, error) {
	form, err := canonical.Form(definition)
	if err != nil {
		return "", err
	}
	return canonical.Digest(form), nil
}

// Index returns catalog.json.
func (c *Catalog) Index() Index {
	if c == nil {
		return Index{}
	}
	return c.index
}

// Tool returns the admitted tool of that name.
func (c *Catalog) Tool(name string) (Tool, bool) {
	if c == nil || c.byName[name] == nil {
		return Tool{}, false
	}
	return *c.byName[name], true
}

// Admits reports whether a tool of that name is admitted.
func (c *Catalog) Admits(name string) bool {
	_, ok := c.Tool(name)
	return ok
}

// AdmitsDefinition reports whether this very definition is admitted under that name, as the tool's own or as an
// alternative. Pass the bytes that the backend sent: decoding into an SDK's type and encoding again changes the digest.
func (c *Catalog) AdmitsDefinition(name string, definition []byte) bool {
	tool, ok := c.Tool(name)
	if !ok {
		return false
	}
	digest, err := Digest(definition)
	isAlternative := slices.ContainsFunc(tool.Alternatives, func(a Alternative) bool { return a.Digest == digest })
	return err == nil && (digest == tool.Digest || isAlternative)
}

// ExclusionReason returns the rule for which a tool is excluded, or "" if the catalog names none.
func (c *Catalog) ExclusionReason(name string) string {
	if c == nil {
		return ""
	}
	return c.reasons[safetext.Line(name, 256)]
}

// Definition returns a tool's admitted definition, unless the catalog had no room for definitions.
func (c *Catalog) Definition(name string) (json.RawMessage, bool) {
	if !c.Admits(name) {
		return nil, false
	}
	definition, ok := c.definitions[name]
	return definition, ok
}
