package publish

import (
	"context"
	"errors"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// known is what is known of a ConfigMap in the cluster. The cache holds only metadata,
// so an unchanged version stands for unchanged content.
type known struct {
	version string
	// content identifies the payload at that version.
	content string
	// seen is true once a ConfigMap of that name has been read or written, whoever's it was.
	seen bool
}

// BackendOf goes by name, so that it also finds the backend of a ConfigMap whose owner was edited away.
func BackendOf(configMap client.Object) (client.ObjectKey, bool) {
	for _, suffix := range []string{catalog.ConfigMapName(""), review.ConfigMapName("")} {
		if name, ok := strings.CutSuffix(configMap.GetName(), suffix); ok {
			return client.ObjectKey{Namespace: configMap.GetNamespace(), Name: name}, true
		}
	}
	return client.ObjectKey{}, false
}

func payloadOf(configMap *corev1.ConfigMap) store.Payload {
	return store.Payload{Data: configMap.Data, BinaryData: configMap.BinaryData}
}

// cachedMetadata returns nil if the cache has no such ConfigMap.
func (p *Publisher) cachedMetadata(ctx context.Context, key client.ObjectKey) *metav1.PartialObjectMetadata {
	metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	if p.Cached.Get(ctx, key, metadata) != nil {
		return nil
	}
	return metadata
}

// untouched returns the metadata of a ConfigMap that has not changed since it was last read or written, or else nil.
func (p *Publisher) untouched(
	ctx context.Context, object *v1alpha1.MCPBackend, name string, k known,
) *metav1.PartialObjectMetadata {
	cached := p.cachedMetadata(ctx, client.ObjectKey{Namespace: object.Namespace, Name: name})
	if cached == nil || cached.ResourceVersion != k.version {
		return nil
	}
	return cached
}

// read returns nil if the ConfigMap does not exist. If it is not the backend's, it comes with store.ErrNotOurs.
func (p *Publisher) read(ctx context.Context, object *v1alpha1.MCPBackend, name string) (*corev1.ConfigMap, error) {
	configMap := &corev1.ConfigMap{}
	if err := p.Live.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: name}, configMap); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if !store.BelongsTo(configMap, object) {
		return configMap, store.ErrNotOurs
	}
	return configMap, nil
}

// target is a ConfigMap as it should be.
type target struct {
	name    string
	payload store.Payload
	content string
	labels  map[string]string
	// replacesCatalogs lets it take the place of another's ConfigMap that gateways would read as a catalog.
	replacesCatalogs bool
}

// ensure makes a ConfigMap hold a payload. It writes only what differs, and keeps others' labels and annotations.
func (p *Publisher) ensure(ctx context.Context, object *v1alpha1.MCPBackend, k *known, target target) error {
	name, payload, labels := target.name, target.payload, target.labels
	cached := p.cachedMetadata(ctx, client.ObjectKey{Namespace: object.Namespace, Name: name})
	isUntouched := cached != nil && cached.ResourceVersion == k.version
	if isUntouched && k.content == target.content {
		return nil
	}
	write := func(configMap *corev1.ConfigMap) error {
		err := p.write(ctx, object, configMap, payload, labels)
		if err == nil {
			*k = known{version: configMap.ResourceVersion, content: target.content, seen: true}
		}
		return err
	}
	create := func() error {
		return write(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: name}})
	}
	if isUntouched { // its metadata is known, so spare the read
		err := write(&corev1.ConfigMap{ObjectMeta: cached.ObjectMeta})
		if !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	if cached == nil && !k.seen { // most likely new, so spare the read
		if err := create(); !apierrors.IsAlreadyExists(err) {
			return err
		}
	}

	configMap, err := p.read(ctx, object, name)
	switch {
	case errors.Is(err, store.ErrNotOurs) && target.replacesCatalogs && payloadOf(configMap).IsCatalog():
		return write(configMap)
	case err != nil:
		*k = known{seen: k.seen || errors.Is(err, store.ErrNotOurs)}
		return err
	case configMap == nil:
		return create()
	case !k.seen && !metav1.IsControlledBy(configMap, object):
		return ErrAppeared
	}
	return write(configMap)
}

// write creates or updates a ConfigMap, unless it is as it should be.
func (p *Publisher) write(
	ctx context.Context, object *v1alpha1.MCPBackend, configMap *corev1.ConfigMap, payload store.Payload,
	labels map[string]string,
) error {
	before := configMap.ObjectMeta.DeepCopy()
	for key, value := range labels {
		metav1.SetMetaDataLabel(&configMap.ObjectMeta, key, value)
	}
	store.SetOwner(configMap, object)
	if payloadOf(configMap).Equal(payload) && equality.Semantic.DeepEqual(before, &configMap.ObjectMeta) {
		return nil
	}
	return save(ctx, p.Cached, configMap, payload)
}

// save writes a ConfigMap with a new payload. One that somebody has made immutable is deleted and created again.
func save(ctx context.Context, writer client.Writer, configMap *corev1.ConfigMap, payload store.Payload) error {
	if ptr.Deref(configMap.Immutable, false) {
		configMap.Finalizers = nil
		if err := writer.Update(ctx, configMap); err != nil {
			return err
		}
		if err := writer.Delete(ctx, configMap,
			client.Preconditions{UID: &configMap.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
		*configMap = corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: configMap.Namespace, Name: configMap.Name, Labels: configMap.Labels,
			Annotations: configMap.Annotations, OwnerReferences: configMap.OwnerReferences,
		}}
	}
	// A client may decode the reply into these maps.
	configMap.Data, configMap.BinaryData = maps.Clone(payload.Data), maps.Clone(payload.BinaryData)
	if configMap.ResourceVersion == "" {
		return writer.Create(ctx, configMap)
	}
	return writer.Update(ctx, configMap)
}
