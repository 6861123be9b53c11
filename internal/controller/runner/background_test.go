package runner

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

func TestPanicBecomesAnInternalErrorThatQuotesNothing(t *testing.T) {
	crash := func() (err error) {
		defer containPanic(types.NamespacedName{Namespace: "shop", Name: "orders"}, &err)
		panic("MARKED")
	}
	if err := crash(); !failure.Is(err, failure.InternalError) || strings.Contains(err.Error(), "MARKED") {
		t.Errorf("got %#v", err)
	}
}
