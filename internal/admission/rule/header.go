package rule

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

const annotation = "x-mcp-header"

// Header is one valid x-mcp-header annotation.
type Header struct {
	// Name follows "Mcp-Param-".
	Name string
	// Path is the chain of property names that leads to the argument.
	Path []string
	Type string
	// Required is true if every property on the path is required.
	Required bool
	// Unbounded holds for an integer whose schema allows values past 2^53.
	Unbounded bool
}

// Pointer returns the place of the annotation in its tool.
func (h Header) Pointer() string {
	at := pathOf("inputSchema")
	for _, property := range h.Path {
		at = at.below("properties", property)
	}
	return at.child(annotation).pointer()
}

// CallTraits tell the probe how to make a call to a tool as harmless as possible.
type CallTraits struct {
	// Key is a hash of the tool's name and input schema, which is all that a probe depends on.
	// It is stored with evidence.
	Key      string
	ReadOnly bool
	// NeedsMore is true if the annotated arguments alone lack a required one.
	NeedsMore bool
	// Decoy is a property without annotations, if there is one with a type, and DecoyValue is not of that type.
	Decoy      string
	DecoyValue any
}

var sturdyHeaderName = regexp.MustCompile(`^[A-Za-z0-9-]+$`)

func (in *inspection) checkHeaders(tool map[string]any, subschemas []*subschema) {
	taken := map[string]bool{}
	for _, s := range subschemas {
		if s.has(annotation) {
			in.checkAnnotation(s, taken)
		}
		if len(in.tool.Headers) > MaxHeaders || in.headerSteps > maxHeaderPathSteps ||
			in.headerBytes > maxHeaderTextBytes {
			in.reportWithFix(ToolTooLarge, pathOf("inputSchema"),
				"Annotate only the arguments that gateways route or authorize on.",
				"The tool declares too many headers. "+
					"The limits are 100 headers, 400 steps in the paths to their properties, and 8 KiB of names.")
			in.tool.Headers = nil
			return
		}
	}
	if len(in.tool.Headers) == 0 {
		return
	}
	in.tool.Call = callTraits(tool, in.tool.Headers)
	visibility, isList := step(step(tool["_meta"], "ui"), "visibility").([]any)
	if isList && !slices.ContainsFunc(visibility, func(audience any) bool { return audience == "model" }) {
		in.report(AppOnlyToolRequiresHeaders, pathOf("_meta", "ui", "visibility"),
			"Only MCP Apps views call this tool, and a view cannot send the header %s.",
			show(wire.ParamHeaderPrefix+in.tool.Headers[0].Name))
	}
}

func (in *inspection) checkAnnotation(s *subschema, taken map[string]bool) {
	at := s.at.child(annotation)
	valid := true
	fault := func(r *Rule, format string, args ...any) {
		in.report(r, at, format, args...)
		valid = false
	}

	name, _ := s.value[annotation].(string)
	switch folded := strings.ToLower(name); {
	case !httpguts.ValidHeaderFieldName(name):
		fault(InvalidHeaderName,
			"The annotation is %s, which is not a valid HTTP header name.", show(s.value[annotation]))
	case taken[folded]:
		fault(DuplicateHeaderName, "Another property has the header name %s, ignoring case.", show(name))
	default:
		taken[folded] = true
	}
	if s.level == 1 {
		fault(UnreachableHeader, "The annotation is on the root of the schema, not on a property.")
		return
	}
	if s.detour != "" {
		fault(UnreachableHeader, "The annotation is under %s, where clients must reject it.", s.detour)
	}
	kind, _ := s.value["type"].(string)
	if kind != "string" && kind != "integer" && kind != "boolean" {
		fault(InvalidHeaderType, "The annotated property's type is %s.", showMember(s.value, "type"))
	}
	if !valid {
		return
	}

	// The strings are cloned, or they would keep the whole text of the tool in memory.
	header := Header{Name: strings.Clone(name), Type: strings.Clone(kind), Required: s.required}
	header.Unbounded = kind == "integer" && isUnbounded(s.value)
	for i, property := range s.at.steps() { // inputSchema, properties, NAME, properties, NAME
		if i > 0 && i%2 == 0 {
			header.Path = append(header.Path, strings.Clone(property))
			in.headerBytes += len(property)
		}
	}
	in.headerBytes += len(name)
	in.headerSteps += len(header.Path)
	in.tool.Headers = append(in.tool.Headers, header)
	if !sturdyHeaderName.MatchString(name) {
		in.report(FragileHeaderName, at, "Common proxies drop a header named %s.", show(wire.ParamHeaderPrefix+name))
	}
	if kind == "string" && (s.value["format"] == "password" || namesSecret(name) || namesSecret(s.at.step)) {
		in.report(SensitiveHeader, at,
			"The argument %s looks like a credential, and proxies will see it.", show(s.at.step))
	}
}

func isUnbounded(schema map[string]any) bool {
	hasBound := func(keywords ...string) bool {
		return slices.ContainsFunc(keywords, func(keyword string) bool {
			number, ok := schema[keyword].(json.Number)
			return ok && isExact(number)
		})
	}
	return schema["enum"] == nil && schema["const"] == nil &&
		(!hasBound("minimum", "exclusiveMinimum") || !hasBound("maximum", "exclusiveMaximum"))
}

var (
	separators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "")
	// The last word decides: secret_name and token_type are no secrets, nor is a page_token.
	secretWords = strings.Fields("password passwd passphrase secret credential credentials authorization bearer jwt " +
		"token apikey accesskey secretkey privatekey")
	cursorWords = strings.Fields("page next continuation pagination cursor sync resume idempotency client request " +
		"progress")
)

func namesSecret(name string) bool {
	name = separators.Replace(strings.ToLower(name))
	kind, isToken := strings.CutSuffix(name, "token")
	isCursor := isToken && endsInAny(kind, cursorWords)
	return endsInAny(name, secretWords) && !isCursor
}

func endsInAny(name string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.HasSuffix(name, word) })
}

func callTraits(tool map[string]any, headers []Header) *CallTraits {
	buffer := make([]byte, 0, 4<<10) // on the stack
	key := sha256.Sum256(canonical.Append(buffer, []any{tool["name"], tool["inputSchema"]}))
	traits := &CallTraits{
		Key: hex.EncodeToString(key[:16]), ReadOnly: step(tool["annotations"], "readOnlyHint") == true,
	}
	annotated := map[string]bool{}
	for _, header := range headers {
		annotated[header.Path[0]] = true
	}
	required, _ := step(tool["inputSchema"], "required").([]any)
	traits.NeedsMore = slices.ContainsFunc(required, func(value any) bool {
		name, _ := value.(string)
		return !annotated[name]
	})

	properties, _ := step(tool["inputSchema"], "properties").(map[string]any)
	for _, name := range sortedKeys(properties) {
		wrong := wrongValue(step(properties[name], "type"))
		if wrong != nil && !annotated[name] && len(name) <= MaxNameBytes {
			traits.Decoy, traits.DecoyValue = strings.Clone(name), wrong
			break
		}
	}
	return traits
}

// wrongValue returns a value outside a schema's type, or nil if there is none.
func wrongValue(declared any) any {
	types, isList := declared.([]any)
	if !isList {
		types = []any{declared}
	}
	allows := func(kind string) bool { return slices.ContainsFunc(types, func(t any) bool { return t == kind }) }
	switch {
	case declared == nil:
		return nil
	case !allows("array"):
		return []any{}
	case !allows("boolean"):
		return false
	}
	return nil
}
