package runner

import (
	"context"
	"crypto/tls"
	"net/url"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/credential"
	"github.com/mcpadmit/mcpadmit/internal/controller/discovery"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=get

// connection is how a check reached its backend.
type connection struct {
	network  egress.Network
	target   *url.URL
	tls      *tls.Config
	identity egress.Identity
	// fingerprint changes when one of its Secrets, or its CA bundle, does.
	fingerprint string
	withheld    wire.Withheld
}

func (c connection) client() *mcpclient.Client {
	client := mcpclient.New(egress.New(c.network, c.target, c.tls, c.identity))
	client.Withhold(c.withheld)
	return client
}

// connect reaches the backend, or one of its pods.
func (w *Worker) connect(
	ctx context.Context, spec *v1alpha1.MCPBackendSpec, target backend.Target,
) (connection, *credential.Loader, error) {
	if sidecar := w.runner.options.Sidecar; sidecar != "" && target.Pod != "" {
		return connection{}, nil, failure.New(failure.MeshSidecar,
			"The operator's pod has the sidecar %s, which may send a request for one pod to another. "+
				"Keep the operator out of the mesh to have each pod checked.", sidecar)
	}
	reached, loader, err := w.connectTo(ctx, spec.URL, spec.TLS, spec.Auth, &w.tokens)
	if err == nil && target.Pod != "" {
		reached.network = reached.network.ToPod(reached.target, target.Addresses)
	}
	return reached, loader, err
}

// connectTo reads the credentials anew, so that a rotated Secret is used.
func (w *Worker) connectTo(
	ctx context.Context, target v1alpha1.URL, settings *v1alpha1.TLS, auth *v1alpha1.Auth, tokens *egress.TokenCache,
) (reached connection, _ *credential.Loader, err error) {
	if reached.target, err = egress.ParseURL(string(target)); err != nil {
		return connection{}, nil, err
	}
	loader := &credential.Loader{Reader: w.runner.live, Namespace: w.key.Namespace, Target: reached.target}
	if reached.tls, err = loader.TLS(ctx, settings); err != nil {
		return connection{}, nil, err
	}
	if reached.identity, err = loader.Identity(ctx, auth, tokens); err != nil {
		return connection{}, nil, err
	}
	reached.network, reached.fingerprint = w.runner.network(w.key.Namespace), loader.Fingerprint()
	return reached, loader, nil
}

func (r *Runner) network(namespace string) egress.Network {
	// Each probe dials anew, so an answer serves for a while.
	const freshFor = 10 * time.Second
	type answer struct {
		service string
		selects bool
		at      time.Time
	}
	var last atomic.Pointer[answer]

	network := r.options.Network
	network.Policy = &egress.Policy{
		Namespace: namespace, ClusterDomain: r.options.ClusterDomain, Grants: r.options.Grants,
		SelectsPods: func(ctx context.Context, name string) (bool, error) {
			if known := last.Load(); known != nil && known.service == name && time.Since(known.at) < freshFor {
				return known.selects, nil
			}
			service := &corev1.Service{}
			if err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, service); err != nil {
				return false, client.IgnoreNotFound(err)
			}
			selects := discovery.SelectsPods(service)
			last.Store(&answer{name, selects, time.Now()})
			return selects, nil
		},
	}
	return network
}
