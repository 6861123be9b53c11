package rule

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const maxURIBytes = 2048

// anonymous is the base URI of a schema without an $id.
var anonymous = &url.URL{Scheme: "mcpadmit", Host: "tool", Path: "/schema"}

func resolveURI(base *url.URL, reference string) (*url.URL, error) {
	if reference == "" {
		return base, nil
	}
	if len(reference) > maxURIBytes {
		return nil, errors.New("URI too long")
	}
	return base.Parse(reference)
}

// checkReference resolves a $ref inside the schema. The validator's own resolution would skip
// unused definitions and stop at the first fault, without saying where it is.
func (w *schemaWalk) checkReference(from *subschema, keyword string) {
	reference, ok := from.get(keyword).(string)
	if !ok {
		return
	}
	location, fragment, _ := strings.Cut(reference, "#")
	var resource *subschema
	if uri, err := resolveURI(from.base, location); err == nil {
		resource = w.resources[uri.String()]
	}
	isPlain := keyword == "$ref"
	if resource == nil {
		from.isDangling = from.isDangling || isPlain
		w.reportWithFix(InvalidSchema, from.at.child(keyword), "Copy the target into $defs, and refer to it there.",
			"The reference %s points outside the schema, and clients do not load it.", show(reference))
		return
	}
	if decoded, err := url.PathUnescape(fragment); err == nil {
		fragment = decoded
	}

	target, at := any(resource.value), &resource.at
	if strings.HasPrefix(fragment, "/") {
		for token := range jsontext.Pointer(fragment).Tokens() {
			target, at = step(target, token), at.child(token)
		}
	} else if fragment != "" {
		target = nil
		if anchored := w.resources[resource.base.String()+"#"+fragment]; anchored != nil {
			target, at = anchored.value, &anchored.at
		}
	}

	switch target := target.(type) {
	case bool:
	case map[string]any:
		// A reference makes a schema of anything, such as a member of "components".
		if w.subschemaOf(target) == nil {
			level := max(resource.level+1, len(at.steps())/2)
			s := subschema{at: *at, level: level, dialect: resource.dialect, base: resource.base, detour: keyword}
			w.visit(target, s)
		}
		if !w.overLimit() {
			w.validate(w.subschemaOf(target))
		}
		if isPlain {
			from.target = w.subschemaOf(target)
		}
	default:
		from.isDangling = from.isDangling || isPlain
		w.reportWithFix(InvalidSchema, from.at.child(keyword), "Add the definition, or correct the reference.",
			"The reference %s does not point at a schema.", show(reference))
	}
}

func step(value any, token string) any {
	switch value := value.(type) {
	case map[string]any:
		return value[token]
	case []any:
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(value) {
			return value[i]
		}
	}
	return nil
}
