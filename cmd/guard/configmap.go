package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/mcpadmit/mcpadmit/internal/version"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// configMapWatcher follows one ConfigMap. An informer would do the same, but it brings in every
// Kubernetes type, which costs more memory than the rest of the guard.
type configMapWatcher struct {
	configMaps dynamic.ResourceInterface
	name       string
	onChange   func(*catalog.Catalog, error)
	isWatching prometheus.Gauge
	// version is that of the last change that was told, or "none" for a missing ConfigMap.
	version string
}

// watchConfigMap calls onChange with each catalog of a backend.
// While the API server is away it calls nothing, so the last catalog stays.
func watchConfigMap(ctx context.Context, backend string, onChange func(*catalog.Catalog, error)) error {
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	config, err := loaded.ClientConfig()
	if err != nil {
		return fmt.Errorf("--backend needs a ServiceAccount token, or KUBECONFIG: %w", err)
	}
	config.UserAgent = "mcpadmit-guard/" + version.String()
	namespace, name, isQualified := strings.Cut(backend, "/")
	if !isQualified {
		name = backend
		if namespace, _, err = loaded.Namespace(); err != nil {
			return err
		}
	}
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("--backend is %q, and must be the name of an MCPBackend, as [NAMESPACE/]NAME", backend)
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}

	w := &configMapWatcher{
		configMaps: client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).
			Namespace(namespace),
		name: catalog.ConfigMapName(name), onChange: onChange,
		isWatching: promauto.NewGauge(prometheus.GaugeOpts{
			Name: "mcpadmit_guard_catalog_watching", Help: "1 while the watch of the catalog's ConfigMap is open.",
		}),
	}
	go w.run(ctx)
	return nil
}

func (w *configMapWatcher) run(ctx context.Context) {
	isFailing := false
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		err := w.follow(ctx)
		if err != nil && !isFailing {
			message := "The catalog's ConfigMap cannot be watched. " +
				"The guard keeps the last catalog, if it has one, and tries again"
			if apierrors.IsForbidden(err) {
				message += ". Give its ServiceAccount list and watch on that ConfigMap"
			}
			slog.Error(message, "configMap", w.name, "error", err)
			w.isWatching.Set(0)
		}
		isFailing = err != nil
	}, time.Second, 1, false)
}

// watchTime bounds a watch, so that one whose connection has died silently is replaced.
const watchTime = 5 * time.Minute

// follow lists, and then watches until the watch ends.
func (w *configMapWatcher) follow(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchTime+30*time.Second)
	defer cancel()
	options := metav1.ListOptions{
		FieldSelector:  fields.OneTermEqualSelector("metadata.name", w.name).String(),
		TimeoutSeconds: new(int64(watchTime.Seconds())),
	}
	list, err := w.configMaps.List(ctx, options)
	if err != nil {
		return err
	}
	if len(list.Items) == 0 {
		w.tell(nil)
	} else {
		w.tell(&list.Items[0])
	}

	options.ResourceVersion = list.GetResourceVersion()
	changes, err := w.configMaps.Watch(ctx, options)
	if err != nil {
		return err
	}
	defer changes.Stop()
	w.isWatching.Set(1)
	for event := range changes.ResultChan() {
		object, _ := event.Object.(*unstructured.Unstructured)
		switch event.Type {
		case watch.Added, watch.Modified:
			w.tell(object)
		case watch.Deleted:
			w.tell(nil)
		}
	}
	return nil
}

// tell takes nil for a ConfigMap that does not exist.
func (w *configMapWatcher) tell(object *unstructured.Unstructured) {
	version := "none"
	if object != nil {
		version = object.GetResourceVersion()
	}
	if version == w.version {
		return
	}
	w.version = version
	if object == nil {
		w.onChange(nil, errors.New("ConfigMap "+w.name+" does not exist"))
		return
	}
	var configMap struct {
		Data       map[string]string `json:"data"`
		BinaryData map[string][]byte `json:"binaryData"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &configMap); err != nil {
		w.onChange(nil, err)
		return
	}
	w.onChange(catalog.FromConfigMap(configMap.Data, configMap.BinaryData))
}
