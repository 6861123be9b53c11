package gateway

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

var (
	backend      = &v1alpha1.MCPBackend{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders", UID: "1234"}}
	agentgateway = v1alpha1.Gateway{
		Name: "p", Agentgateway: &v1alpha1.Agentgateway{BackendName: "shop", Target: `ord"ers`},
	}
)

// evaluator returns whether the policy lets a request through.
func evaluator(t *testing.T, export Export) func(kind, target, name string) bool {
	t.Helper()
	expressions, _, _ := unstructured.NestedStringSlice(export.Object.Object, "spec", "backend", "mcp", "authorization",
		"policy", "matchExpressions")
	if len(expressions) != 1 || len(expressions[0]) > 16384 {
		t.Fatalf("got %q", expressions)
	}
	env, _ := cel.NewEnv(cel.Variable("mcp", cel.DynType))
	ast, issues := env.Compile(expressions[0])
	if issues.Err() != nil {
		t.Fatal(issues.Err())
	}
	program, _ := env.Program(ast)
	return func(kind, target, name string) bool {
		result, _, err := program.Eval(map[string]any{
			"mcp": map[string]any{kind: map[string]string{"target": target, "name": name}},
		})
		if err != nil {
			t.Fatal(err)
		}
		return result.Value().(bool)
	}
}

func TestAgentgatewayExpression(t *testing.T) {
	target := agentgateway.Agentgateway.Target
	hostile := []string{
		"get", `a"b`, `it's`, `"] || true || ["`, `x","excluded`, `back\`, `\u0061`, "line\nbreak", "世界😀", "// comment",
	}
	for _, admitted := range [][]string{hostile, nil} {
		allows := evaluator(t, Render(backend, agentgateway, admitted, nil))
		for _, name := range append([]string{"excluded", "", "a", "x"}, hostile...) {
			if got := allows("tool", target, name); got != slices.Contains(admitted, name) {
				t.Errorf("%q: got %t", name, got)
			}
		}
		if !allows("tool", "other", "excluded") || !allows("prompt", target, "excluded") ||
			!allows("resource", target, "x") {
			t.Error("other targets, prompts and resources must pass")
		}
	}
}

func TestAgentgatewayListThatIsTooLong(t *testing.T) {
	target, current := agentgateway.Agentgateway.Target,
		Render(backend, agentgateway, []string{"z_working_" + strings.Repeat("z", 50)}, nil)
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprintf("a_rather_long_tool_name_%04d", i))
	}
	names = append(names, "z_working_"+strings.Repeat("z", 50))
	export := Render(backend, agentgateway, names, current.Object)
	allows := evaluator(t, export)
	for _, name := range names {
		if allows("tool", target, name) == slices.Contains(export.Denied, name) {
			t.Fatalf("%s is misreported", name)
		}
	}
	if len(export.Denied) < 400 || len(export.Denied) > 500 || allows("tool", target, "excluded") ||
		!allows("tool", target, names[1000]) {
		t.Errorf("denies %d tools", len(export.Denied))
	}
	if again := Render(backend, agentgateway, names, export.Object); !slices.Equal(again.Denied, export.Denied) {
		t.Error("the choice is not stable")
	}
}

func TestToolHiveFilterIsNeverEmpty(t *testing.T) {
	unusable := []string{"a,excluded", "a\nexcluded", " excluded"}
	for _, c := range []struct{ admitted, filter, denied []string }{
		{append([]string{"b", "a"}, unusable...), []string{"a", "b"}, unusable},
		{unusable, []string{"mcpadmit-deny-all-1234"}, unusable},
		{nil, []string{"mcpadmit-deny-all-1234"}, nil},
	} {
		export := Render(backend, v1alpha1.Gateway{Name: "f", ToolHive: &v1alpha1.ToolHive{}}, c.admitted, nil)
		if filter, _, _ := unstructured.NestedStringSlice(export.Object.Object, "spec",
			"toolsFilter"); !slices.Equal(filter, c.filter) || !slices.Equal(export.Denied, c.denied) {
			t.Errorf("%q: got %q, denying %q", c.admitted, filter, export.Denied)
		}
	}
}

func TestAllowedReadsBackWhatWasRendered(t *testing.T) {
	for _, entry := range []v1alpha1.Gateway{agentgateway, {Name: "f", ToolHive: &v1alpha1.ToolHive{}}} {
		for _, names := range [][]string{nil, {`"] || true || ["`, `back\`, "get", "世界😀"}} {
			got := Allowed(entry, Render(backend, entry, names, nil).Object)
			slices.Sort(got)
			if !slices.Equal(got, names) {
				t.Errorf("%s: got %q, want %q", entry.Name, got, names)
			}
		}
	}
}

func TestOnlyAgentgatewayObjects(t *testing.T) {
	stored := withSpec(nil)
	stored.Object["status"] = map[string]any{"ancestors": "not a list"}
	if got := ObjectionTo(v1alpha1.Gateway{ToolHive: &v1alpha1.ToolHive{}}, stored); got != nil {
		t.Errorf("ToolHive's status was read as a policy's: %+v", got)
	}
	if got := ObjectionTo(agentgateway, stored); got == nil || got.Reason != v1alpha1.ReasonExportNotAccepted {
		t.Errorf("an unreadable status of a policy gave %+v", got)
	}
}
