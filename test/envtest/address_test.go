package envtest

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// clusterDNS gives each Service's first label an address of its own.
type clusterDNS map[string]string

func (d clusterDNS) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	name, _, _ := strings.Cut(host, ".")
	if addr, ok := d[name]; ok {
		return []netip.Addr{netip.MustParseAddr(addr)}, nil
	}
	return nil, &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}
}

func TestWhichServicesMayBeReached(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	server, other := w.serve(plain("a")), w.newNamespace()
	var dialled sync.Map
	w.runInProcess(egress.Network{
		Resolver: clusterDNS{
			"own": "10.96.0.1", "selectorless": "10.96.0.2", "external": "10.96.0.3", "foreign": "10.96.0.4",
			"absent": "10.96.0.5",
		},
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			dialled.Store(address, true)
			return net.Dial("tcp", server.Listener.Addr().String())
		},
	})

	for _, service := range []string{
		"metadata: {name: own, namespace: %s}\nspec: {clusterIP: None, selector: {a: b}}",
		"metadata: {name: selectorless, namespace: %s}\nspec: {clusterIP: None}",
		"metadata: {name: external, namespace: %s}\n" +
			"spec: {type: ExternalName, externalName: db.internal, selector: {a: b}}",
		"metadata: {name: foreign, namespace: %s}\nspec: {clusterIP: None, selector: {a: b}}",
	} {
		for _, namespace := range []string{w.namespace, other} {
			_, err := w.cluster.Apply("apiVersion: v1\nkind: Service\n" + fmt.Sprintf(service, namespace))
			w.must(err)
		}
	}
	for name, want := range map[string]string{
		"own": "Ready=True", "selectorless": "Stalled=True/AddressDenied", "external": "Stalled=True/AddressDenied",
		"absent": "Stalled=True/AddressDenied", "unknown": "Reachable=False/DNSFailed",
	} {
		w.backendAt(name, fmt.Sprintf("http://%s.%s.svc.cluster.local/mcp", name, w.namespace), "").expect(want)
	}
	w.backendAt("foreign", "http://foreign."+other+".svc/mcp", "").expect("Stalled=True/AddressDenied")
	w.backendAt("verified", "http://own."+w.namespace+".svc/mcp",
		"verify: [{url: 'http://external."+w.namespace+".svc/mcp'}]").
		expect("Ready=True", "GatewayVerified=Unknown/AddressDenied")
	for address := range dialled.Range {
		w.must(equal("dialled", address, any("10.96.0.1:80")))
	}
}
