package controller

import (
	"context"
	"errors"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/review"
	"github.com/mcpadmit/mcpadmit/internal/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// ownedMap is what is known of a ConfigMap in the cluster. The cache holds only metadata,
// so that a catalog is in memory once; an unchanged version stands for unchanged content.
type ownedMap struct {
	version string
	// holds is the payload at that version.
	holds *store.Shelved
}

var errNotOurs = errors.New("the ConfigMap has another owner, or none")

// backendOfConfigMap goes by name, so that it also finds a ConfigMap whose owner was edited away.
func backendOfConfigMap(_ context.Context, configMap client.Object) []reconcile.Request {
	for _, suffix := range []string{catalog.ConfigMapName(""), review.ConfigMapName("")} {
		if name, ok := strings.CutSuffix(configMap.GetName(), suffix); ok {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: configMap.GetNamespace(), Name: name}}}
		}
	}
	return nil
}

func payloadOf(configMap *corev1.ConfigMap) store.Payload {
	return store.Payload{Data: configMap.Data, BinaryData: configMap.BinaryData}
}

// cachedMetadata returns nil if the cache has no such ConfigMap.
func (r *Reconciler) cachedMetadata(ctx context.Context, key client.ObjectKey) *metav1.PartialObjectMetadata {
	metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	if r.cached.Get(ctx, key, metadata) != nil {
		return nil
	}
	return metadata
}

// readOwned returns nil if the ConfigMap does not exist, and errNotOurs if it is not the backend's.
func (r *Reconciler) readOwned(ctx context.Context, backend *v1alpha1.MCPBackend, name string) (*corev1.ConfigMap, error) {
	configMap := &corev1.ConfigMap{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: backend.Namespace, Name: name}, configMap); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if !metav1.IsControlledBy(configMap, backend) {
		return nil, errNotOurs
	}
	return configMap, nil
}

// ensure makes a ConfigMap hold a payload. It writes only what differs, and keeps others' labels and annotations.
func (r *Reconciler) ensure(ctx context.Context, backend *v1alpha1.MCPBackend, name string, known *ownedMap, shelved *store.Shelved, labels map[string]string) error {
	cached := r.cachedMetadata(ctx, client.ObjectKey{Namespace: backend.Namespace, Name: name})
	if cached != nil && cached.ResourceVersion == known.version && known.holds == shelved {
		return nil
	}

	payload := shelved.Payload()
	create := func() error {
		created := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: backend.Namespace, Name: name, Labels: labels, OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind, Name: backend.Name, UID: backend.UID, Controller: new(true),
			}}},
			Data: payload.Data, BinaryData: payload.BinaryData,
		}
		err := r.cached.Create(ctx, created)
		if err == nil {
			*known = ownedMap{version: created.ResourceVersion, holds: shelved}
		}
		return err
	}
	if cached == nil && known.holds == nil { // most likely new, so spare the read
		if err := create(); !apierrors.IsAlreadyExists(err) {
			return err
		}
	}

	configMap, err := r.readOwned(ctx, backend, name)
	switch {
	case err != nil:
		*known = ownedMap{holds: shelved}
		return err
	case configMap == nil:
		return create()
	}
	wanted := configMap.DeepCopy()
	for key, value := range labels {
		metav1.SetMetaDataLabel(&wanted.ObjectMeta, key, value)
	}
	if !payloadOf(configMap).Equal(payload) || !maps.Equal(wanted.Labels, configMap.Labels) {
		wanted.Data, wanted.BinaryData = payload.Data, payload.BinaryData
		if err := r.cached.Update(ctx, wanted); err != nil {
			return err
		}
	}
	*known = ownedMap{version: wanted.ResourceVersion, holds: shelved}
	return nil
}
