package metrics

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestObjectNamedTwiceHasOneSeries(t *testing.T) {
	fleet, registry := NewFleet(), prometheus.NewRegistry()
	registry.MustRegister(fleet)
	conflict := v1alpha1.GatewayStatus{
		Kind: "MCPToolConfig", Namespace: "shop", Name: "g", Reason: v1alpha1.ReasonExportConflict,
	}
	fleet.Set(types.NamespacedName{Namespace: "shop", Name: "orders"}, Backend{
		Exports: []v1alpha1.GatewayStatus{conflict, conflict},
	})
	families, err := registry.Gather()
	series := 0
	for _, family := range families {
		if family.GetName() == "mcpadmit_backend_export_synced" {
			series = len(family.GetMetric())
		}
	}
	if err != nil || series != 1 {
		t.Errorf("got %d series, %v", series, err)
	}
}
