package export

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
)

// lateWatches sync just after an object has been written.
type lateWatches map[*gateway.Gateway]bool

func (w lateWatches) Start(g *gateway.Gateway) error {
	w[g] = true
	return nil
}

func (w lateWatches) HasSynced(g *gateway.Gateway) bool { return w[g] }

func TestAnExportIsReadAgainOnceItsWatchHasSynced(t *testing.T) {
	objects := fake.NewClientBuilder().Build()
	exporter := &Exporter{Writer: objects, Live: objects, Watches: lateWatches{}}
	object := &v1alpha1.MCPBackend{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders"}}
	object.Spec.Gateways = []v1alpha1.Gateway{{Name: "g", ToolHive: &v1alpha1.ToolHive{}}}
	allowed := backend.Allowance{Confirmed: true, Names: []string{"a"}}

	var exports Exports
	for _, needsRetry := range []bool{true, false} {
		exports = exporter.Sync(t.Context(), object, exports, allowed, time.Now())
		if exports.Statuses[0].Reason != v1alpha1.ReasonExported || exports.NeedsRetry != needsRetry {
			t.Errorf("got %+v, want NeedsRetry to be %t", exports, needsRetry)
		}
	}
}
