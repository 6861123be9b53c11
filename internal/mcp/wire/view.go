package wire

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
)

// HasScheme takes any spelling that a URL parser would.
func HasScheme(uri, scheme string) bool {
	own, _, hasScheme := strings.Cut(uri, ":")
	return hasScheme && strings.EqualFold(strings.TrimFunc(own, func(r rune) bool { return r <= ' ' }), scheme)
}

// IsViewURI reports whether a resource is an MCP Apps view.
func IsViewURI(uri string) bool { return HasScheme(uri, "ui") }

// ViewsNamedBy returns the URIs of a tool's views, under the current key and the older one.
func ViewsNamedBy(tool []byte) []string {
	if !bytes.Contains(tool, []byte("resourceUri")) {
		return nil
	}
	uris := []string{TextAt(tool, "_meta", "ui", "resourceUri"), TextAt(tool, "_meta", "ui/resourceUri")}
	return slices.DeleteFunc(uris, func(uri string) bool { return !IsViewURI(uri) })
}

// ViewOf joins what a server says of a view: the contents that resources/read gives, and the _meta.ui of its entry
// in resources/list, which may be nil. Hosts use the latter only for contents that have none of their own.
func ViewOf(uri string, contents, listedUI []byte) []byte {
	quoted, _ := jsontext.AppendQuote(nil, uri) // invalid UTF-8 is replaced
	view := fmt.Appendf(nil, `{"uri":%s,"contents":%s`, quoted, contents)
	elements, _ := jsonscan.Elements(contents, View.MaxItems)
	lacksUI := func(element []byte) bool { return jsonscan.Member(element, "_meta", "ui") == nil }
	if listedUI != nil && slices.ContainsFunc(elements, lacksUI) {
		view = fmt.Appendf(view, `,"_meta":{"ui":%s}`, listedUI)
	}
	return append(view, '}')
}
