package guardobjects

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

// Settings are the administrator's, for all guards. They have the form of the chart's value guard.
type Settings struct {
	// Image is empty if the operator may run no guard.
	Image string `json:"-"`
	// AllowedRanges returns the private ranges that are granted to a namespace. It may be nil.
	AllowedRanges func(namespace string) []string `json:"-"`

	// OperatorNamespace is where the NetworkPolicies expect the operator.
	OperatorNamespace string                           `json:"operatorNamespace"`
	MetricsFrom       []networkingv1.NetworkPolicyPeer `json:"metricsFrom"`

	ImagePullPolicy  corev1.PullPolicy             `json:"imagePullPolicy"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	Resources        *corev1.ResourceRequirements  `json:"resources"`
	Shutdown         Shutdown                      `json:"shutdown"`
	ExtraArgs        []string                      `json:"extraArgs"`
	ExtraEnv         []corev1.EnvVar               `json:"extraEnv"`

	PodLabels         map[string]string   `json:"podLabels"`
	PodAnnotations    map[string]string   `json:"podAnnotations"`
	PriorityClassName string              `json:"priorityClassName"`
	NodeSelector      map[string]string   `json:"nodeSelector"`
	Tolerations       []corev1.Toleration `json:"tolerations"`
	Affinity          corev1.Affinity     `json:"affinity"`
}

// Shutdown is how long a terminating pod goes on serving, and how long it then waits for calls.
type Shutdown struct {
	DelaySeconds   int64 `json:"delaySeconds"`
	TimeoutSeconds int64 `json:"timeoutSeconds"`
}

// ParseSettings reads YAML or JSON, which may be empty, and gives what it leaves out the chart's default.
func ParseSettings(text string) (Settings, error) {
	settings := Settings{
		OperatorNamespace: "mcpadmit-system", ImagePullPolicy: corev1.PullIfNotPresent,
		Shutdown: Shutdown{DelaySeconds: 5, TimeoutSeconds: 20},
	}
	if err := yaml.UnmarshalStrict([]byte(text), &settings); err != nil {
		return Settings{}, fmt.Errorf("the settings of guards cannot be read: %w", err)
	}
	settings.Resources = cmp.Or(settings.Resources, &corev1.ResourceRequirements{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
		},
		Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
	})
	return settings, nil
}
