package gateway

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// +kubebuilder:rbac:roleName=mcpadmit-agentgateway,groups=agentgateway.dev,resources=agentgatewaypolicies,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:roleName=mcpadmit-agentgateway,groups=mcpadmit.dev,resources=mcpbackends,verbs=patch

var agentgatewayKind = schema.GroupVersionKind{
	Group: "agentgateway.dev", Version: "v1alpha1", Kind: "AgentgatewayPolicy",
}

// Agentgateway gets a policy with one CEL expression.
var Agentgateway = &Gateway{
	Kind: agentgatewayKind, ChartValue: "agentgateway", render: renderAgentgateway, allowed: allowedByAgentgateway,
	objection: agentgatewayObjection, fieldsOutside: agentgatewayFieldsOutside, narrow: narrowAgentgateway,
	selectedBy: func(entry v1alpha1.Gateway) bool { return entry.Agentgateway != nil },
}

// A policy restricts one target of one AgentgatewayBackend, so a team must own either.
// The target is for a backend that teams share.
func agentgatewayFieldsOutside(entry v1alpha1.Gateway, prefix string) string {
	settings := entry.Agentgateway
	if strings.HasPrefix(string(settings.BackendName), prefix) || strings.HasPrefix(settings.Target, prefix) {
		return ""
	}
	return "agentgateway.backendName or agentgateway.target"
}

// Expressions are ANDed, so a list cannot be split over several.
const maxExpressionLength = 16384

const listOpen, separator, listClose = " || mcp.tool.name in [", ",", "]"

func renderAgentgateway(_ *v1alpha1.MCPBackend, entry v1alpha1.Gateway, names, allowedNow []string) Export {
	settings := entry.Agentgateway
	export := Export{
		Why: "The names do not fit in an agentgateway expression, which is limited to 16,384 characters. " +
			"Admit fewer tools with spec.tools, or split the backend.",
	}
	// Prompts, resources and other targets go through the same policy, and are none of its business.
	expression := "!has(mcp.tool) || mcp.tool.target != " + celString(settings.Target)

	room := maxExpressionLength - len(expression+listOpen+listClose) + len(separator)
	var literals []string
	for _, name := range allowedFirst(names, allowedNow) {
		if literal := celString(name); len(literal)+len(separator) <= room {
			literals, room = append(literals, literal), room-len(literal)-len(separator)
		} else {
			export.Denied = append(export.Denied, name)
		}
	}
	expression += listOf(literals)

	export.Object = withSpec(map[string]any{
		"targetRefs": []any{
			map[string]any{
				"group": agentgatewayKind.Group, "kind": "AgentgatewayBackend", "name": string(settings.BackendName),
			},
		},
		"backend": map[string]any{"mcp": map[string]any{"authorization": map[string]any{
			// Allow rules are ORed with the user's own, and a Deny rule that fails to evaluate allows.
			"action": "Require",
			"policy": map[string]any{"matchExpressions": []any{expression}},
		}}},
	})
	return export
}

// listOf returns the end of an expression, which allows these names.
func listOf(literals []string) string {
	if len(literals) == 0 {
		return ""
	}
	return listOpen + strings.Join(slices.Sorted(slices.Values(literals)), separator) + listClose
}

var expressionsPath = []string{"spec", "backend", "mcp", "authorization", "policy", "matchExpressions"}

// renderedExpression matches what renderAgentgateway writes. Its first group is the part before the list.
var renderedExpression = regexp.MustCompile(
	`^(!has\(mcp\.tool\) \|\| mcp\.tool\.target != "[^"]*")( \|\| mcp\.tool\.name in \["[^"]*"(,"[^"]*")*\])?$`)

// narrowAgentgateway leaves further expressions as they are. They are ANDed, so they allow nothing.
func narrowAgentgateway(_ *v1alpha1.MCPBackend, object *unstructured.Unstructured, names []string) error {
	expressions, _, _ := unstructured.NestedStringSlice(object.Object, expressionsPath...)
	i := slices.IndexFunc(expressions, renderedExpression.MatchString)
	if i < 0 {
		return ErrNoList
	}
	parts := renderedExpression.FindStringSubmatch(expressions[i])
	literals := slices.DeleteFunc(celLiteral.FindAllString(parts[2], -1), func(literal string) bool {
		name, err := strconv.Unquote(literal)
		return err != nil || !slices.Contains(names, name)
	})
	expressions[i] = parts[1] + listOf(literals)
	return unstructured.SetNestedStringSlice(object.Object, expressions, expressionsPath...)
}

func allowedFirst(names, allowedNow []string) []string {
	var allowed, others []string
	for _, name := range names {
		if slices.Contains(allowedNow, name) {
			allowed = append(allowed, name)
		} else {
			others = append(others, name)
		}
	}
	return append(allowed, others...)
}

// celString escapes quotes by their code point, so none is inside a literal.
var celLiteral = regexp.MustCompile(`"[^"]*"`)

func allowedByAgentgateway(object *unstructured.Unstructured) []string {
	expressions, _, _ := unstructured.NestedStringSlice(object.Object, expressionsPath...)
	_, list, _ := strings.Cut(strings.Join(expressions, ""), `"`+listOpen)
	var names []string
	for _, literal := range celLiteral.FindAllString(list, -1) {
		if name, err := strconv.Unquote(literal); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// celString uses code point escapes alone, which every CEL implementation reads alike.
func celString(text string) string {
	literal := []byte{'"'}
	for _, r := range text {
		switch {
		case r >= ' ' && r <= '~' && !strings.ContainsRune(`"'\`, r):
			literal = append(literal, byte(r))
		case r <= 0xFFFF:
			literal = fmt.Appendf(literal, `\u%04x`, r)
		default:
			literal = fmt.Appendf(literal, `\U%08x`, r)
		}
	}
	return string(append(literal, '"'))
}
