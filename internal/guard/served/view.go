package served

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

func isViewType(mimeType string) bool { return strings.Contains(strings.ToLower(mimeType), "mcp-app") }

// listedUI returns the _meta.ui that an admitted view takes from its entry in resources/list, or nil.
func listedUI(c *catalog.Catalog, name string) []byte {
	admitted, _ := c.ContentDefinition(name)
	return jsonscan.Member(admitted, "_meta", "ui")
}

// decideViewEntry gives an entry of resources/list the admitted _meta.ui, since hosts may take a view's CSP from it.
func decideViewEntry(c *catalog.Catalog, uri string, entry object, listed []byte) Tool {
	ui := listedUI(c, wire.View.Prefix+uri)
	if ui == nil { // the contents have their own, which hosts prefer
		admitted, _ := c.ContentDefinition(wire.View.Prefix + uri)
		first, _ := jsonscan.Elements(jsonscan.Member(admitted, "contents"), 0)
		ui = jsonscan.Member(slices.Concat(first...), "_meta", "ui")
	}
	meta, _ := entry["_meta"].(object)
	if meta["ui"] == nil || equal(meta["ui"], parseObject(ui)) {
		return serving(uri, Version{Definition: listed})
	}
	delete(meta, "ui")
	if ui != nil {
		meta["ui"] = parseObject(ui)
	}
	return serving(uri, Version{Definition: canonical.Append(nil, entry), Reason: Changed})
}

func whyViewIsRefused(c *catalog.Catalog, uri string, hashed []byte) Reason {
	name := wire.View.Prefix + uri
	switch {
	case isAdmittedView(c, uri, hashed), c.AdmitsThroughTemplate(uri) && isAnotherAdmittedView(c, uri, hashed):
		return ""
	case !c.AdmitsContent(name):
		return WhyContentIsNotAdmitted(c, name)
	}
	return Changed
}

func isAdmittedView(c *catalog.Catalog, uri string, hashed []byte) bool {
	name := wire.View.Prefix + uri
	return decideContent(c, wire.View, wire.ViewOf(uri, hashed, listedUI(c, name))).Modern.Reason == ""
}

// isAnotherAdmittedView reports whether a view differs from an admitted one only in its URI.
// Servers that put a version in the URI answer the older ones in this way, since hosts keep them.
func isAnotherAdmittedView(c *catalog.Catalog, uri string, hashed []byte) bool {
	contents, _ := canonical.Parse(hashed) // what is not JSON has no parts
	parts, _ := contents.([]any)
	var underURI []object
	for _, part := range parts {
		if members, _ := part.(object); members["uri"] == uri {
			underURI = append(underURI, members)
		}
	}
	ui := listedUI(c, wire.View.Prefix+uri)
	return slices.ContainsFunc(c.Index().Content.Items, func(item catalog.ContentItem) bool {
		other, isView := strings.CutPrefix(item.Name, wire.View.Prefix)
		if !isView || ui != nil && !bytes.Equal(ui, listedUI(c, item.Name)) {
			return false
		}
		for _, members := range underURI {
			members["uri"] = other
		}
		return isAdmittedView(c, other, canonical.Append(nil, contents))
	})
}
