package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:roleName=mcpadmit-leader-election,namespace=mcpadmit-system,groups="",resources=pods,verbs=list

// meshSidecars begin the names of the containers that Istio, Linkerd, Kuma and Consul add to a pod.
var meshSidecars = []string{"istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane", "envoy-sidecar"}

// ownSidecar names the mesh's container in the manager's own pod. It is "" if there is none, or no pod.
func ownSidecar(live client.Reader) (string, error) {
	namespace, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	if errors.Is(err, os.ErrNotExist) || os.Getenv("KUBECONFIG") != "" {
		return "", nil
	}
	name, nameErr := os.Hostname()
	if err := errors.Join(err, nameErr); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	pods := &corev1.PodList{}
	err = live.List(ctx, pods, client.InNamespace(string(namespace)), client.MatchingFields{"metadata.name": name})
	if err != nil {
		return "", fmt.Errorf("the manager needs list on the pods of its namespace, to look for a sidecar: %w", err)
	}
	for _, pod := range pods.Items {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			startsName := func(prefix string) bool { return strings.HasPrefix(container.Name, prefix) }
			if slices.ContainsFunc(meshSidecars, startsName) {
				return container.Name, nil
			}
		}
	}
	return "", nil
}
