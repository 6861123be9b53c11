// Command manager is the mcpadmit operator.
package main

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/mcpadmit/mcpadmit/internal/controller"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/memlimit"
	"github.com/mcpadmit/mcpadmit/internal/version"
)

// +kubebuilder:rbac:roleName=mcpadmit-leader-election,namespace=mcpadmit-system,groups=coordination.k8s.io,resources=leases,verbs=get;create;update
// +kubebuilder:rbac:roleName=mcpadmit-leader-election,namespace=mcpadmit-system,groups="",resources=events,verbs=create;patch
// +kubebuilder:rbac:roleName=mcpadmit-metrics-auth,groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:roleName=mcpadmit-metrics-auth,groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "manager:", err)
		os.Exit(1)
	}
}

func run() error {
	s, err := parseFlags()
	if err != nil {
		return err
	}
	if s.printVersion {
		fmt.Println("mcpadmit manager", version.String())
		return nil
	}
	// Most of the heap is remembered verdicts, so the default of letting it double wastes more than it saves.
	memlimit.Tune(35)
	if s.pprofAddress == "" || s.pprofAddress == "0" {
		runtime.MemProfileRate = 0 // nobody could read the profile
	}
	logger := zap.New(zap.UseFlagOptions(&s.log))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)

	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster: %w", err)
	}
	config.UserAgent = "mcpadmit/" + version.String()
	scheme, err := controller.NewScheme()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme, Cache: controller.CacheOptions(s.namespaces, s.selector, s.controller.ExportGrants),
		Metrics:                s.metricsServer(),
		HealthProbeBindAddress: s.probeAddress, PprofBindAddress: s.pprofAddress,
		LeaderElection: s.leaderElect, LeaderElectionID: s.leaseName(), LeaderElectionNamespace: s.leaseNamespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &s.leaseDuration, RenewDeadline: new(s.leaseDuration * 2 / 3),
		RetryPeriod: new(s.leaseDuration * 2 / 15),
	})
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the MCPBackend CRD is not installed: %w", err)
	}
	if err != nil {
		return err
	}

	if s.controller.Sidecar, err = ownSidecar(mgr.GetAPIReader()); err != nil {
		return err
	}
	s.controller.Namespaces = s.namespaces
	s.controller.Sharded, s.controller.Registry = !s.selector.Empty(), ctrlmetrics.Registry
	s.controller.Network, s.controller.Metrics = egress.SystemNetwork(), metrics.NewFleet()
	s.controller.Policies.Metrics = metrics.NewPolicies()
	if err := errors.Join(
		ctrlmetrics.Registry.Register(s.controller.Policies.Metrics),
		ctrlmetrics.Registry.Register(s.controller.Metrics),
		controller.Setup(mgr, s.controller),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	logger.Info("Starting", "version", version.String(), "clusterPolicies", s.controller.Policies.Enabled,
		"runsGuards", s.controller.Guards.Image != "", "meshSidecar", s.controller.Sidecar)
	return mgr.Start(ctrl.SetupSignalHandler())
}

// leaseName differs between shards, so that they do not wait for each other.
func (s *settings) leaseName() string {
	if !s.isShard() {
		return "mcpadmit"
	}
	shard := sha256.Sum256(fmt.Append(nil, slices.Sorted(slices.Values(s.namespaces)), s.selector))
	return fmt.Sprintf("mcpadmit-%x", shard[:5])
}

func (s *settings) metricsServer() metricsserver.Options {
	options := metricsserver.Options{
		BindAddress: s.metricsAddress, SecureServing: s.metricsSecure,
		CertDir: s.metricsCertPath, CertName: s.metricsCert, KeyName: s.metricsKey,
	}
	if s.metricsSecure {
		options.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	if !s.enableHTTP2 {
		options.TLSOpts = append(options.TLSOpts, func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} })
	}
	return options
}
