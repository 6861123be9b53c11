package clusterpolicy

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestLastGoodGenerationStaysInForceBesideATypo(t *testing.T) {
	set := &Set{namespaces: map[string]map[string]string{"shop": nil}}
	for generation, edit := range []struct {
		mode             v1alpha1.PolicyMode
		expression, want string
	}{
		{v1alpha1.Audit, "true", "[good]"},
		{v1alpha1.Enforce, "typo", "[broken]"}, // what was only audited must not be enforced
		{v1alpha1.Enforce, "true", "[good]"},
		{v1alpha1.Enforce, "typo", "[good broken]"},
		{v1alpha1.Enforce, "other", "[good broken]"},
		{v1alpha1.Audit, "other", "[broken]"},
	} {
		object := &v1alpha1.MCPPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p", Generation: int64(generation)}, Spec: v1alpha1.MCPPolicySpec{
			NamespaceSelector: &metav1.LabelSelector{}, Mode: edit.mode, Validations: []v1alpha1.Validation{{Name: "v", Expression: edit.expression}},
		}}
		affected := set.setPolicy("p", object)
		policies, _ := set.For("shop")
		var got []string
		for _, c := range policies {
			got = append(got, map[bool]string{true: "good", false: "broken"}[c.Err == nil])
		}
		if fmt.Sprint(got) != edit.want || !affected["shop"] || set.setPolicy("p", object) != nil {
			t.Errorf("generation %d: got %v, and the affected namespaces %v", generation, got, affected)
		}
	}
}
