package cluster

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/mcpadmit/mcpadmit/internal/controller"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/controller/runner"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// RunInProcess runs the release's controller for one namespace in this process, so that
// every dial can be sent to loopback. The returned function stops it.
func (r *Release) RunInProcess(
	namespace string,
	network egress.Network,
	configure ...func(*controller.Options),
) (stop func() error, _ error) {
	asManager := rest.AnonymousClientConfig(r.cluster.Config)
	asManager.BearerToken = r.Token
	scheme, err := controller.NewScheme()
	if err != nil {
		return nil, err
	}
	namespaces := []string{namespace}
	mgr, err := manager.New(asManager, manager.Options{
		Scheme: scheme, Cache: controller.CacheOptions(namespaces, labels.Everything(), nil),
		Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, err
	}
	checks := runner.Options{
		ClusterDomain: "cluster.local", ProbeBatch: 10 * time.Second, Metrics: metrics.NewFleet(), Network: network,
	}
	options := controller.Options{Options: checks, Namespaces: namespaces, ExportSettle: 15 * time.Second}
	for _, change := range configure {
		change(&options)
	}
	if err := controller.Setup(mgr, options); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(ctx) }()
	return func() error {
		cancel()
		return <-stopped
	}, nil
}
