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

// follow resolves a reference inside the schema. The validator's own resolution would skip unused definitions and
// stop at the first fault, without saying where it is. The place is nil if the reference leads outside.
func (w *schemaWalk) follow(from *subschema, keyword, reference string) (target any, at *path) {
	location, fragment, _ := strings.Cut(reference, "#")
	var resource *subschema
	if uri, err := resolveURI(from.base, location); err == nil {
		resource = w.resources[uri.String()]
	}
	if resource == nil {
		return nil, nil
	}
	if decoded, err := url.PathUnescape(fragment); err == nil {
		fragment = decoded
	}

	target, at = resource.value, &resource.at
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
	// A reference makes a schema of anything, such as a member of "components".
	if object, isObject := target.(map[string]any); isObject && w.subschemaOf(object) == nil {
		level := max(resource.level+1, len(at.steps())/2)
		w.visit(object,
			subschema{at: *at, level: level, dialect: resource.dialect, base: resource.base, detour: keyword})
	}
	return target, at
}

func (w *schemaWalk) checkReference(from *subschema, keyword string) {
	reference, ok := from.get(keyword).(string)
	if !ok {
		return
	}
	isPlain := keyword == "$ref"
	target, at := w.follow(from, keyword, reference)
	switch target := target.(type) {
	case bool:
	case map[string]any:
		if !w.overLimit() {
			w.validate(w.subschemaOf(target))
		}
		if isPlain {
			from.target = w.subschemaOf(target)
		}
	default:
		from.isDangling = from.isDangling || isPlain
		if at == nil {
			w.reportWithFix(InvalidSchema, from.at.child(keyword), "Copy the target into $defs, and refer to it there.",
				"The reference %s points outside the schema, and clients do not load it.", show(reference))
			return
		}
		w.reportWithFix(InvalidSchema, from.at.child(keyword), "Add the definition, or correct the reference.",
			"The reference %s does not point at a schema.", show(reference))
	}
}

// Resolved is what a subschema means only in the context of its root.
type Resolved struct {
	// Dialect is 4, 6, 7, 2019 or 2020.
	Dialect int
	// Target is where its $ref leads, or nil, and TargetPointer is that place in the tool.
	Target        any
	TargetPointer string
}

// Resolve takes the schema that is a tool's member of this name. It returns a look-up for its subschemas,
// or nil if the schema is past the limits.
func Resolve(root map[string]any, member string) func(subschema map[string]any) Resolved {
	w := newWalk(&inspection{})
	defer w.release()
	w.visit(root, subschema{at: *pathOf(member), level: 1, dialect: defaultDialect, base: anonymous})
	all := make(map[uintptr]Resolved, len(w.found))
	for i := 0; i < len(w.found); i++ { // references may add subschemas
		s := w.found[i]
		resolved := Resolved{Dialect: s.dialect.version}
		if reference, ok := s.get("$ref").(string); ok {
			target, at := w.follow(s, "$ref", reference)
			resolved.Target, resolved.TargetPointer = target, at.pointer()
		}
		all[identity(s.value)] = resolved
	}
	if w.overLimit() {
		return nil
	}
	return func(subschema map[string]any) Resolved { return all[identity(subschema)] }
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
