package catalog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// Catalog is one version of a backend's admitted catalog. It is safe for concurrent use,
// and must not be changed. The methods of a nil *Catalog deny everything.
type Catalog struct {
	index       Index
	byName      map[string]*Tool
	definitions map[string]json.RawMessage
}

// FromConfigMap reads a ConfigMap's Data and BinaryData.
func FromConfigMap(data map[string]string, binaryData map[string][]byte) (*Catalog, error) {
	return read(func(key string) ([]byte, error) {
		if text, ok := data[key]; ok {
			return []byte(text), nil
		}
		if content, ok := binaryData[key]; ok {
			return content, nil
		}
		return nil, errors.New("the key is missing")
	})
}

func read(open func(key string) ([]byte, error)) (*Catalog, error) {
	c := &Catalog{byName: map[string]*Tool{}}
	content, err := open(IndexKey)
	if err == nil {
		err = json.Unmarshal(content, &c.index)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", IndexKey, err)
	}
	if c.index.Format != Format {
		return nil, fmt.Errorf("%s has format %d, and this reader knows format %d", IndexKey, c.index.Format, Format)
	}
	for i := range c.index.Tools {
		c.byName[c.index.Tools[i].Name] = &c.index.Tools[i]
	}

	switch key := c.index.Definitions; key {
	case "":
	case DefinitionsKey, CompressedDefinitionsKey:
		if content, err = open(key); err == nil {
			err = c.readDefinitions(key, content)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", key, err)
		}
	default:
		return nil, fmt.Errorf("%s names the unknown definitions key %q", IndexKey, key)
	}
	return c, nil
}

// maxDefinitionsBytes is far above what a listing of 32 MiB can become.
const maxDefinitionsBytes = 256 << 20

func (c *Catalog) readDefinitions(key string, content []byte) error {
	if key == CompressedDefinitionsKey {
		inflated, err := gzip.NewReader(bytes.NewReader(content))
		if err != nil {
			return err
		}
		if content, err = io.ReadAll(io.LimitReader(inflated, maxDefinitionsBytes)); err != nil {
			return err
		}
	}
	var result struct {
		Tools []json.RawMessage `json:"tools"`
	}
	if err := json.Unmarshal(content, &result); err != nil {
		return err
	}
	if len(result.Tools) != len(c.index.Tools) {
		return fmt.Errorf("it has %d tools, and %s has %d", len(result.Tools), IndexKey, len(c.index.Tools))
	}
	c.definitions = make(map[string]json.RawMessage, len(result.Tools))
	for i, tool := range c.index.Tools {
		if !tool.isDefinedBy(result.Tools[i]) {
			return fmt.Errorf("the definition of %q does not match its digest", tool.Name)
		}
		c.definitions[tool.Name] = result.Tools[i]
	}
	return nil
}

func (t *Tool) isDefinedBy(definition []byte) bool {
	if canonical.Digest(definition) == t.Digest { // already in canonical form
		return true
	}
	digest, err := Digest(definition)
	return err == nil && digest == t.Digest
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

// AdmitsDefinition reports whether this very definition is admitted under that name. Pass the bytes
// that the backend sent: decoding into an SDK's type and encoding again changes the digest.
func (c *Catalog) AdmitsDefinition(name string, definition []byte) bool {
	tool, ok := c.Tool(name)
	return ok && tool.isDefinedBy(definition)
}

// Definition returns a tool's admitted definition, unless the catalog had no room for definitions.
func (c *Catalog) Definition(name string) (json.RawMessage, bool) {
	if c == nil {
		return nil, false
	}
	definition, ok := c.definitions[name]
	return definition, ok
}
