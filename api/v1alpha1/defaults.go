package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Default applies the CRD's defaults to a spec that has not been through an API server.
func (s *MCPBackendSpec) Default() {
	setDefault(&s.Interval, metav1.Duration{Duration: 5 * time.Minute})
	setDefault(&s.Timeout, metav1.Duration{Duration: 30 * time.Second})
	setDefault(&s.Probes.Enabled, true)
	setDefault(&s.Probes.Interval, metav1.Duration{Duration: 6 * time.Hour})
	if s.Tools.Include == nil {
		s.Tools.Include = []Pattern{"*"}
	}
}

func setDefault[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}
