package main

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/mcpadmit/mcpadmit/internal/controller"
	"github.com/mcpadmit/mcpadmit/internal/controller/export"
	"github.com/mcpadmit/mcpadmit/internal/format/guardobjects"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

type settings struct {
	controller controller.Options
	log        zap.Options

	metricsAddress, probeAddress, pprofAddress string
	metricsSecure, enableHTTP2                 bool
	metricsCertPath, metricsCert, metricsKey   string

	leaderElect    bool
	leaseNamespace string
	leaseDuration  time.Duration
	namespaces     []string
	selector       labels.Selector
	printVersion   bool
}

func parseFlags() (*settings, error) {
	s := &settings{selector: labels.Everything()}
	flag.StringVar(&s.metricsAddress, "metrics-bind-address", "0",
		"Where to serve metrics, such as :8443; 0 turns them off.")
	flag.BoolVar(&s.metricsSecure, "metrics-secure", true,
		"Serve metrics over HTTPS, to callers that the API server authorizes.")
	flag.StringVar(&s.metricsCertPath, "metrics-cert-path", "",
		"A folder with the certificate for metrics; by default it is self-signed.")
	flag.StringVar(&s.metricsCert, "metrics-cert-name", "tls.crt", "The certificate's file in that folder.")
	flag.StringVar(&s.metricsKey, "metrics-cert-key", "tls.key", "The key's file in that folder.")
	flag.BoolVar(&s.enableHTTP2, "enable-http2", false, "Offer HTTP/2 for metrics.")
	flag.StringVar(&s.probeAddress, "health-probe-bind-address", ":8081",
		"Where to serve /healthz and /readyz; 0 turns them off.")
	flag.StringVar(&s.pprofAddress, "pprof-bind-address", "0",
		"Where to serve profiles, without authentication; 0 turns them off.")
	flag.BoolVar(&s.leaderElect, "leader-elect", false, "Elect a leader, so that only one replica is active at a time.")
	flag.StringVar(&s.leaseNamespace, "leader-election-namespace", "",
		"The namespace of the Lease; by default the pod's.")
	flag.DurationVar(&s.leaseDuration, "leader-election-lease-duration", 15*time.Second,
		"How long standby replicas wait before they replace a leader that has stopped responding.")
	flag.BoolVar(&s.printVersion, "version", false, "Print the version and exit.")

	flag.StringVar(&s.controller.ClusterDomain, "cluster-domain", "cluster.local", "The DNS suffix of Services.")
	flag.DurationVar(&s.controller.ExportSettle, "export-settle", 15*time.Second,
		"How long to wait before newly admitted tools are added to a gateway object, "+
			"so that several go in one update. Exclusions are written at once.")
	flag.DurationVar(&s.controller.ProbeBatch, "probe-slice", 10*time.Second,
		"How long a backend is probed before the results so far are published. Probing then continues.")
	listFlag("allow-cidr", "Allow backend URLs in this private address range, as `[NAMESPACE=]CIDR`.",
		&s.controller.Grants, egress.ParseGrant)
	listFlag("allow-export",
		"Let backends write gateway objects in another namespace, as `FROM=TO[:prefixed]`; FROM may be *. "+
			"With :prefixed, names must start with the backend's namespace and a dot.", &s.controller.ExportGrants,
		export.ParseGrant)
	listFlag("watch-namespaces", "Handle only the backends in these `namespaces`; by default all.", &s.namespaces,
		func(name string) (string, error) { return name, nil })
	flag.Func("watch-label-selector",
		"Handle only the backends that match this `selector`, to shard a fleet.", func(text string) (err error) {
			s.selector, err = labels.Parse(text)
			return err
		})
	guardImage := flag.String("guard-image", "",
		"Run the guards of spec.guard with this `image`; by default none is run.")
	guardSettings := flag.String("guard-settings", "",
		"The resources and scheduling of those guards, as `JSON` or YAML in the form of the chart's value guard.")
	var readsPolicies *bool
	flag.BoolFunc("cluster-policies", "Apply MCPPolicies. This is on by default. With --watch-namespaces it is off "+
		"by default, because a namespaced Role cannot read MCPPolicies.", func(text string) error {
		value, err := strconv.ParseBool(text)
		readsPolicies = &value
		return err
	})
	s.log.BindFlags(flag.CommandLine)
	flag.Parse()

	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; write --flag=value", flag.Arg(0))
	case s.leaseDuration < time.Second:
		return nil, fmt.Errorf("--leader-election-lease-duration is %s, and must be 1s or more", s.leaseDuration)
	}
	var err error
	if s.controller.Guards, err = guardobjects.ParseSettings(*guardSettings); err != nil {
		return nil, fmt.Errorf("--guard-settings: %w", err)
	}
	s.controller.Guards.Image = *guardImage
	s.controller.ClusterDomain = strings.ToLower(strings.Trim(s.controller.ClusterDomain, "."))
	s.controller.Policies.Enabled = ptr.Deref(readsPolicies, len(s.namespaces) == 0)
	if s.isShard() {
		s.controller.Policies.Shard = s.leaseName()
	}
	return s, nil
}

func (s *settings) isShard() bool { return len(s.namespaces) > 0 || !s.selector.Empty() }

func listFlag[T any](name, usage string, values *[]T, parse func(string) (T, error)) {
	flag.Func(name, usage+" Repeat it, or separate values with commas.", func(text string) error {
		for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }) {
			value, err := parse(item)
			if err != nil {
				return err
			}
			*values = append(*values, value)
		}
		return nil
	})
}
