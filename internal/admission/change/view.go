package change

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// grantsOf returns what a host allows one of a view's contents: each directive of its CSP, and each permission.
func grantsOf(view object, part any) object {
	ui, hasOwn := asObject(asObject(part)["_meta"])["ui"]
	if !hasOwn {
		ui = asObject(view["_meta"])["ui"]
	}
	grants := object{}
	for _, group := range []string{"csp", "permissions"} {
		for key, grant := range asObject(asObject(ui)[group]) {
			grants[group+"."+key] = grant
		}
	}
	// ChatGPT's own key has the same effect there.
	for key, grant := range asObject(asObject(asObject(part)["_meta"])["openai/widgetCSP"]) {
		grants["openai/widgetCSP."+key] = grant
	}
	if domain := asObject(ui)["domain"]; domain != nil {
		grants["domain"] = domain
	}
	return grants
}

// bodyOf returns the digest and the size that stand for the HTML.
func bodyOf(part any) object {
	if text := asObject(asObject(part)["text"]); text != nil {
		return text
	}
	return asObject(asObject(part)["blob"])
}

func bytesOf(part any) json.Number {
	size, _ := bodyOf(part)["bytes"].(json.Number)
	return cmp.Or(size, "0")
}

// describeView says what a reviewer must know of a view, whether or not it has changed.
func describeView(view object) string {
	var sentences []string
	for _, part := range asList(view["contents"]) {
		var csp, permissions []string
		grants := grantsOf(view, part)
		for _, key := range keysOf(grants, nil) {
			if permission, isPermission := strings.CutPrefix(key, "permissions."); isPermission {
				permissions = append(permissions, permission)
			} else if key != "domain" {
				csp = append(csp, strings.TrimPrefix(key, "csp.")+" "+form(grants[key]))
			}
		}
		sentences = append(sentences, fmt.Sprintf("The view has %s bytes. Its CSP allows %s. Its permissions are: %s.",
			bytesOf(part), cmp.Or(strings.Join(csp, ", "), "no other origin"),
			cmp.Or(strings.Join(permissions, ", "), "none")))
	}
	return cmp.Or(strings.Join(sentences, " "), "The view is empty.")
}

var inBody = regexp.MustCompile(`^/view/contents/\d+/(text|blob)/(digest|bytes)$`)

func explainView(before, after object, edits []Change) []Change {
	earlier, later := asList(before["contents"]), asList(after["contents"])
	edits = slices.DeleteFunc(edits, func(c Change) bool { return inBody.MatchString(c.Pointer) })
	partners, _ := pair(earlier, later)
	for i, partner := range partners {
		var old any
		if partner >= 0 {
			old = earlier[partner]
		}
		at := below("/view/contents", strconv.Itoa(i))
		html := found(Compatible, at, "The HTML is the same.")
		if form(bodyOf(old)) != form(bodyOf(later[i])) {
			html = found(Unknown, at, "The HTML has changed, from %s bytes to %s.", bytesOf(old), bytesOf(later[i]))
		}
		edits = append(edits, html)
		was, is := grantsOf(before, old), grantsOf(after, later[i])
		for _, key := range keysOf(was, is) {
			what := fmt.Sprintf("The view's %s has changed from %s to %s", key, form(was[key]), form(is[key]))
			edits = append(edits, compareGrants(was[key], is[key], at, what)...)
		}
	}
	return append(edits, found(Compatible, "/view", "%s", describeView(after)))
}
