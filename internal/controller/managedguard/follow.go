package managedguard

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/guardobjects"
)

// Server is what the operator knows of the server that a backend names.
type Server struct {
	Report backend.Report
	// PodSelector returns that of the Service which a URL names, and whether the namespace has such a Service.
	PodSelector func(url string) (selector map[string]string, isKnown bool)
}

// Follow has a backend's guard brought in line with its spec. It returns the guard's status, or nil if the operator
// runs none, and the condition GuardReady, which is zero while the last one still stands.
func (k *Keeper) Follow(
	object *v1alpha1.MCPBackend, p *policy.Policy, server Server,
) (*v1alpha1.GuardStatus, metav1.Condition) {
	if !object.Spec.Guard.IsManaged() {
		if k.isEnabled() {
			k.set(object, nil)
		}
		return nil, metav1.Condition{}
	}
	if !k.isEnabled() {
		// A guard from before goes on running.
		return cmp.Or(object.Status.Guard.DeepCopy(), &v1alpha1.GuardStatus{}), notEnabled()
	}
	upstream := upstreamOf(object, p, server)
	if upstream == nil {
		k.Forget(client.ObjectKeyFromObject(object)) // objects that a backup has restored stay as they are
		return &v1alpha1.GuardStatus{}, whyNotFollowed(object, p, server, "There is no guard yet. ")
	}

	guard := &guardobjects.Guard{
		Backend: client.ObjectKeyFromObject(object), Spec: *object.Spec.Guard.DeepCopy(), Upstream: *upstream,
	}
	guard.Spec.Audit = p.GuardAudits
	selector, isServiceKnown := server.PodSelector(upstream.URL)
	selectsGuard := guard.IsSelectedBy(selector, k.settings)
	// While a Service is being replaced, or leads astray, the server's pods stay closed.
	if isServiceKnown && !selectsGuard {
		guard.Upstream.PodSelector = selector
	}
	ready := k.set(object, guard)
	switch {
	case !isAsInSpec(upstream, &object.Spec):
		ready = whyNotFollowed(object, p, server, "The guard still forwards to status.guard.upstream. ")
	case selectsGuard:
		ready = notReady(v1alpha1.ReasonUpstreamNotListed, "The Service of spec.url selects the pods of a guard. "+
			"Have it select the server's pods again, and send callers to status.guard.url.")
	}
	return &v1alpha1.GuardStatus{URL: guard.URL(), Upstream: guard.Upstream.DeepCopy()}, ready
}

// upstreamOf follows the spec once the server has been listed under it. That proves that the address is allowed, that
// the CA's Secret may be used there, and that the pods which a NetworkPolicy will close are an MCP server's.
func upstreamOf(object *v1alpha1.MCPBackend, p *policy.Policy, server Server) (upstream *v1alpha1.GuardUpstream) {
	if object.Status.Guard != nil {
		upstream = object.Status.Guard.Upstream.DeepCopy()
	}
	report, spec := server.Report, &object.Spec
	isListed := report.Request.Revision == p.Revision && report.Failure == nil && !p.Suspend
	if isListed && !report.Server.IsBehindGuard && !hasClientCertificate(spec) && !isAsInSpec(upstream, spec) {
		upstream = &v1alpha1.GuardUpstream{URL: string(spec.URL), TLS: spec.TLS.DeepCopy()}
	}
	return upstream
}

func isAsInSpec(upstream *v1alpha1.GuardUpstream, spec *v1alpha1.MCPBackendSpec) bool {
	return upstream != nil && upstream.URL == string(spec.URL) && equality.Semantic.DeepEqual(upstream.TLS, spec.TLS)
}

func hasClientCertificate(spec *v1alpha1.MCPBackendSpec) bool {
	return spec.TLS != nil && spec.TLS.ClientCertificate != nil
}

func whyNotFollowed(object *v1alpha1.MCPBackend, p *policy.Policy, server Server, effect string) metav1.Condition {
	report := server.Report
	switch {
	case hasClientCertificate(&object.Spec):
		return notReady(v1alpha1.ReasonClientCertificate, "%sThe guard authenticates nobody, so it would lend "+
			"spec.tls.clientCertificate to every caller. Run it as a sidecar of the server, with the mode External.", effect)
	case p.Suspend:
		return notReady(v1alpha1.ReasonUpstreamNotListed,
			"%sThe server must be listed first, and spec.suspend is set.", effect)
	case report.Request.Revision != p.Revision:
		return metav1.Condition{}
	case report.Failure != nil:
		return notReady(v1alpha1.ReasonUpstreamNotListed,
			"%sThe server must be listed first, and that fails (%s). See the condition Reachable.",
			effect, report.Failure.Reason)
	}
	return notReady(v1alpha1.ReasonUpstreamNotListed,
		"%sspec.url leads through a guard. Set it to the server itself.", effect)
}
