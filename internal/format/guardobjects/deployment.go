package guardobjects

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

const caVolume, caFolder, caFile = "upstream-ca", "/etc/mcpadmit/upstream", "ca.crt"

func (g Guard) deployment(settings Settings) *appsv1.Deployment {
	metadata := g.metadata()
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"},
		ObjectMeta: metadata,
		Spec: appsv1.DeploymentSpec{
			Replicas: new(g.replicas()),
			Strategy: appsv1.DeploymentStrategy{
				RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0))},
			},
			Selector: &metav1.LabelSelector{MatchLabels: g.selector()},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels: g.podLabels(settings), Annotations: settings.PodAnnotations,
				},
				Spec: g.pod(settings),
			},
		},
	}
}

func (g Guard) podLabels(settings Settings) labels.Set {
	return labels.Merge(settings.PodLabels, g.metadata().Labels)
}

// IsSelectedBy reports whether a Service's selector takes in this guard's pods, or asks for those of any guard.
func (g Guard) IsSelectedBy(selector map[string]string, settings Settings) bool {
	return selector[NameLabel] == AppName ||
		len(selector) > 0 && labels.SelectorFromValidatedSet(selector).Matches(g.podLabels(settings))
}

func (g Guard) pod(settings Settings) corev1.PodSpec {
	pod := corev1.PodSpec{
		ServiceAccountName:            g.name(),
		TerminationGracePeriodSeconds: new(settings.Shutdown.DelaySeconds + settings.Shutdown.TimeoutSeconds + 5),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers:       []corev1.Container{g.container(settings)},
		ImagePullSecrets: settings.ImagePullSecrets, PriorityClassName: settings.PriorityClassName,
		NodeSelector: settings.NodeSelector, Tolerations: settings.Tolerations, Affinity: &settings.Affinity,
	}
	if settings.Affinity == (corev1.Affinity{}) {
		apart := corev1.PodAffinityTerm{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: g.selector()},
		}
		pod.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
				{Weight: 100, PodAffinityTerm: apart},
			},
		}
	}
	if bundle := g.tls().CABundle; bundle != nil {
		pod.Volumes = []corev1.Volume{{Name: caVolume, VolumeSource: sourceOf(bundle)}}
		pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: caVolume, MountPath: caFolder, ReadOnly: true}}
	}
	return pod
}

// tls returns the settings that count for the upstream.
func (g Guard) tls() v1alpha1.TLS {
	if g.Upstream.TLS == nil || g.upstreamURL().Scheme != "https" {
		return v1alpha1.TLS{}
	}
	return *g.Upstream.TLS
}

// sourceOf mounts one key, which the operator has read as certificates, and has been allowed to use for this upstream.
func sourceOf(bundle *v1alpha1.CABundle) corev1.VolumeSource {
	if ref := bundle.Secret; ref != nil {
		return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
			SecretName: string(ref.Name), Items: []corev1.KeyToPath{{Key: ref.Key, Path: caFile}},
		}}
	}
	return corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: string(bundle.ConfigMap.Name)},
		Items:                []corev1.KeyToPath{{Key: bundle.ConfigMap.Key, Path: caFile}},
	}}
}

func (g Guard) container(settings Settings) corev1.Container {
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("metrics")}}
	}
	// The guard derives GOMEMLIMIT from it.
	memoryLimit := corev1.EnvVar{Name: "CONTAINER_MEMORY_LIMIT", ValueFrom: &corev1.EnvVarSource{
		ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory", Divisor: resource.MustParse("1")},
	}}
	return corev1.Container{
		Name:            "guard",
		Image:           settings.Image,
		ImagePullPolicy: settings.ImagePullPolicy,
		Command:         []string{"/guard"},
		Args:            slices.Concat(g.args(settings), settings.ExtraArgs),
		Env:             slices.Concat([]corev1.EnvVar{memoryLimit}, settings.ExtraEnv),
		Ports: []corev1.ContainerPort{
			{Name: "http", ContainerPort: callPort},
			{Name: "metrics", ContainerPort: metricsPort},
		},
		LivenessProbe:  &corev1.Probe{ProbeHandler: get("/healthz"), TimeoutSeconds: 5},
		ReadinessProbe: &corev1.Probe{ProbeHandler: get("/readyz"), PeriodSeconds: 5, TimeoutSeconds: 5},
		Resources:      *settings.Resources,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

func (g Guard) args(settings Settings) []string {
	target := g.upstreamURL()
	upstream := url.URL{Scheme: target.Scheme, Host: target.Host, Path: target.Path}
	args := []string{
		"--backend=" + g.Backend.String(),
		"--upstream=" + strings.ReplaceAll(upstream.String(), "$", "$$"), // or the kubelet would expand $(NAME)
		fmt.Sprint("--listen=:", callPort),
		fmt.Sprint("--admin-listen=:", metricsPort),
		fmt.Sprintf("--shutdown-delay=%ds", settings.Shutdown.DelaySeconds),
		fmt.Sprintf("--shutdown-timeout=%ds", settings.Shutdown.TimeoutSeconds),
	}
	addIf := func(applies bool, arg string) {
		if applies {
			args = append(args, arg)
		}
	}
	var hosts []string
	for _, host := range g.Spec.AllowedHosts {
		hosts = append(hosts, string(host))
	}
	addIf(g.Spec.Audit, "--audit")
	addIf(g.Spec.RequireHeaders, "--require-headers")
	addIf(g.tls().CABundle != nil, "--upstream-ca-file="+caFolder+"/"+caFile)
	addIf(g.tls().ServerName != "", "--upstream-server-name="+string(g.tls().ServerName))
	addIf(g.Spec.PreserveHost, "--preserve-host")
	addIf(g.Spec.CallerHeader != "", "--caller-header="+g.Spec.CallerHeader)
	addIf(len(hosts) > 0, "--allowed-hosts="+strings.Join(hosts, ","))
	addIf(g.Spec.OAuthPaths != nil, "--oauth-paths="+strings.Join(g.Spec.OAuthPaths, ","))

	// Whoever owns any other name can change its address after the operator has judged it.
	isOwnService := len(g.Upstream.PodSelector) > 0
	addIf(!isOwnService, "--check-addresses")
	if !isOwnService && settings.AllowedRanges != nil {
		ranges := settings.AllowedRanges(g.Backend.Namespace)
		addIf(len(ranges) > 0, "--allow-cidr="+strings.Join(ranges, ","))
	}
	return args
}
