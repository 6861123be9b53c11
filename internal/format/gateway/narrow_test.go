package gateway

import (
	"errors"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestNarrowTakesNamesAndKeepsTheRest(t *testing.T) {
	backend := &v1alpha1.MCPBackend{}
	for _, entry := range []v1alpha1.Gateway{
		{ToolHive: &v1alpha1.ToolHive{}},
		{Agentgateway: &v1alpha1.Agentgateway{BackendName: "shop", Target: `t" || mcp.tool.name in ["x`}},
	} {
		allowing := func(names ...string) *unstructured.Unstructured {
			object := Render(backend, entry, names, nil).Object
			object.Object["spec"].(map[string]any)["added"] = "by its administrator"
			return object
		}
		stored := allowing("a", `b"`)
		for _, step := range []struct {
			refused string
			left    []string
		}{{"other", []string{"a", `b"`}}, {"a", []string{`b"`}}, {`b"`, nil}, {"a", nil}} {
			var err error
			refuses := func(name string) bool { return name == step.refused }
			stored, err = gatewayOf(entry).Narrow(backend, stored, refuses)
			if err != nil || !reflect.DeepEqual(stored, allowing(step.left...)) {
				t.Fatalf("without %s: got %v, and %v", step.refused, stored, err)
			}
		}
		_, err := gatewayOf(entry).Narrow(backend, withSpec(map[string]any{}), func(string) bool { return true })
		if !errors.Is(err, ErrNoList) {
			t.Errorf("an object that allows every tool gave %v", err)
		}
	}
}
