package clusterpolicy

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestARestartChangesNothingForAPolicyWithATypo(t *testing.T) {
	inShop := func() *Set {
		set := newSet()
		set.setNamespace(&metav1.ObjectMeta{Name: "shop"})
		return set
	}
	running, object := inShop(), &v1alpha1.MCPPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}}
	for _, edit := range []struct {
		mode                v1alpha1.PolicyMode
		expression, inForce string
	}{
		{v1alpha1.Audit, "true", ""},
		{v1alpha1.Enforce, "typo", ""}, // what was only audited must not be enforced
		{v1alpha1.Enforce, "true", "true"},
		{v1alpha1.Enforce, "typo", "true"},
		{v1alpha1.Enforce, "other", "true"},
		{v1alpha1.Audit, "other", ""},
	} {
		object = object.DeepCopy()
		object.Generation++
		object.Spec = v1alpha1.MCPPolicySpec{
			NamespaceSelector: &metav1.LabelSelector{}, Mode: edit.mode,
			Validations: []v1alpha1.Validation{{Name: "v", Expression: edit.expression}},
		}
		affected := running.setPolicy("p", object)
		object = object.DeepCopy()
		object.Status = buildStatus(running.get("p"), observation{})

		restarted := inShop()
		restarted.setPolicy("p", object)
		record, inForce := restarted.get("p").LastCompiled(), ""
		if record != nil && len(record.Validations) > 0 {
			inForce = record.Validations[0].Expression
		}
		if inForce != edit.inForce || !reflect.DeepEqual(record, running.get("p").LastCompiled()) || !affected["shop"] {
			t.Errorf("generation %d: %q is in force, and it affects %v", object.Generation, inForce, affected)
		}
		if again := running.setPolicy("p", object); again != nil {
			t.Errorf("generation %d: its own status affects %v", object.Generation, again)
		}
	}
}
