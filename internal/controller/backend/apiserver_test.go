package backend_test

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// apiServer holds the objects of one backend in memory, since a real one cannot follow a simulated clock.
type apiServer struct {
	client.Client
	backend    v1alpha1.MCPBackend
	configMaps map[string]*corev1.ConfigMap
	// secretVersion is that of every Secret. A Secret's only value, under "value", is its name.
	secretVersion string
	// secretOrigins are those that every Secret names.
	secretOrigins string
	version       int

	// reads counts the ConfigMaps that were read whole, and refusesReads makes those reads fail.
	reads        int
	refusesReads bool
	// crashAt, unless zero, counts down to the write from which on the manager is gone.
	crashAt int
}

var errCrashed = errors.New("the manager has crashed")

func (a *apiServer) hasCrashed() bool { return a.crashAt < 0 }

func (a *apiServer) admitWrite() error {
	if a.crashAt == 1 || a.hasCrashed() {
		a.crashAt = -1
		return errCrashed
	}
	a.crashAt = max(a.crashAt-1, 0)
	return nil
}

func (a *apiServer) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	switch typed := into.(type) {
	case *corev1.Secret:
		typed.ResourceVersion = a.secretVersion
		typed.Annotations = map[string]string{v1alpha1.AllowedOriginsAnnotation: a.secretOrigins}
		typed.Data = map[string][]byte{"value": []byte(key.Name)}
		return nil
	case *v1alpha1.MCPBackend:
		a.backend.DeepCopyInto(typed)
		return nil
	}
	found := a.configMaps[key.Name]
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	if metadata, ok := into.(*metav1.PartialObjectMetadata); ok {
		found.ObjectMeta.DeepCopyInto(&metadata.ObjectMeta)
		return nil
	}
	a.reads++
	if a.refusesReads {
		return apierrors.NewServiceUnavailable("etcd has no leader")
	}
	found.DeepCopyInto(into.(*corev1.ConfigMap))
	return nil
}

func (a *apiServer) Create(ctx context.Context, object client.Object, _ ...client.CreateOption) error {
	if a.configMaps[object.GetName()] != nil {
		return apierrors.NewAlreadyExists(schema.GroupResource{}, object.GetName())
	}
	return a.Update(ctx, object)
}

func (a *apiServer) Update(_ context.Context, object client.Object, _ ...client.UpdateOption) error {
	if err := a.admitWrite(); err != nil {
		return err
	}
	a.version++
	object.SetResourceVersion(strconv.Itoa(a.version))
	a.configMaps[object.GetName()] = object.(*corev1.ConfigMap).DeepCopy()
	return nil
}

func (a *apiServer) Status() client.SubResourceWriter { return statusWriter{apiServer: a} }

type statusWriter struct {
	client.SubResourceWriter
	apiServer *apiServer
}

// Update takes the status through JSON, which loses what the API server would lose.
func (w statusWriter) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	if err := w.apiServer.admitWrite(); err != nil {
		return err
	}
	text, err := json.Marshal(object.(*v1alpha1.MCPBackend).Status)
	w.apiServer.backend.Status = v1alpha1.MCPBackendStatus{}
	return errors.Join(err, json.Unmarshal(text, &w.apiServer.backend.Status))
}

func (a *apiServer) payload(name string) store.Payload {
	if found := a.configMaps[name]; found != nil {
		return store.Payload{Data: found.Data, BinaryData: found.BinaryData}
	}
	return store.Payload{}
}
