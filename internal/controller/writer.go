package controller

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// leanClient writes ConfigMaps and the status of backends, and has the API server answer with their metadata alone.
// It would otherwise send every catalog back, to be decoded and dropped. Write options are not supported for these.
type leanClient struct {
	client.Client
	configMaps, backends rest.Interface
}

const metadataOnly = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

func newLeanClient(mgr manager.Manager) (client.Client, error) {
	restClient := func(path string, version schema.GroupVersion, contentType string) (rest.Interface, error) {
		config := rest.CopyConfig(mgr.GetConfig())
		config.APIPath, config.GroupVersion = path, &version
		config.ContentType, config.AcceptContentTypes = contentType, metadataOnly
		config.NegotiatedSerializer = serializer.NewCodecFactory(mgr.GetScheme()).WithoutConversion()
		return rest.RESTClientForConfigAndClient(config, mgr.GetHTTPClient())
	}
	configMaps, configMapsErr := restClient("/api", corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	backends, backendsErr := restClient("/apis", v1alpha1.GroupVersion, runtime.ContentTypeJSON)
	return &leanClient{mgr.GetClient(), configMaps, backends}, errors.Join(configMapsErr, backendsErr)
}

// send writes an object, and gives it the metadata that the API server has stored.
func send(ctx context.Context, request *rest.Request, object client.Object, metadata *metav1.ObjectMeta) error {
	stored := &metav1.PartialObjectMetadata{}
	if err := request.Namespace(object.GetNamespace()).Body(object).Do(ctx).Into(stored); err != nil {
		return err
	}
	*metadata = stored.ObjectMeta
	metadata.ManagedFields = nil // as in the cache
	return nil
}

func (c *leanClient) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	if configMap, ok := object.(*corev1.ConfigMap); ok {
		return send(ctx, c.configMaps.Post().Resource("configmaps"), configMap, &configMap.ObjectMeta)
	}
	return c.Client.Create(ctx, object, options...)
}

func (c *leanClient) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	if configMap, ok := object.(*corev1.ConfigMap); ok {
		return send(ctx, c.configMaps.Put().Resource("configmaps").Name(configMap.Name), configMap,
			&configMap.ObjectMeta)
	}
	return c.Client.Update(ctx, object, options...)
}

func (c *leanClient) Status() client.SubResourceWriter {
	return leanStatusWriter{c.Client.Status(), c.backends}
}

type leanStatusWriter struct {
	client.SubResourceWriter
	backends rest.Interface
}

func (w leanStatusWriter) Update(
	ctx context.Context, object client.Object, options ...client.SubResourceUpdateOption,
) error {
	if backend, ok := object.(*v1alpha1.MCPBackend); ok {
		request := w.backends.Put().Resource("mcpbackends").Name(backend.Name).SubResource("status")
		return send(ctx, request, backend, &backend.ObjectMeta)
	}
	return w.SubResourceWriter.Update(ctx, object, options...)
}
