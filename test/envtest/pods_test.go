package envtest

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/controller"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/util/cert"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// service is a world with one Service, whose pods lead to servers in this process.
type service struct {
	*world
	*cluster.Workload
}

func newService(t *testing.T, configure ...func(*controller.Options)) *service {
	t.Parallel()
	return emptyWorld(t).service(configure...)
}

func (w *world) service(configure ...func(*controller.Options)) *service {
	s := &service{
		w, &cluster.Workload{
			Client: w.cluster.Client, Network: &cluster.PodNetwork{}, Namespace: w.namespace, Name: "orders",
		},
	}
	w.must(s.CreateService(w.Context()))
	w.runInProcess(s.Network.Network(), configure...)
	return s
}

// serveInMemory spares go-sdk a loopback address, on which it refuses a Service's name.
func (s *service) serveInMemory(handler http.Handler) *mcptest.Server {
	server := mcptest.ServeInMemory(handler)
	s.Cleanup(server.Stop)
	return server
}

func (s *service) addPods(handler http.Handler, gated bool, names ...string) *mcptest.Server {
	s.Helper()
	server := s.serveInMemory(handler)
	for _, name := range names {
		s.must(s.AddPod(s.Context(), name, server, gated))
	}
	s.must(s.Sync(s.Context()))
	return server
}

func strict(names ...string) *mcptest.Mock {
	mock := &mcptest.Mock{}
	for _, name := range names {
		mock.Tools = append(mock.Tools, mcptest.Annotated(name))
	}
	return mock
}

// openOnB is a server with the tools a and b, which does not check the headers of b.
func openOnB() http.Handler {
	return mcptest.Divert(mcptest.CallsTo("b"),
		&mcptest.Mock{Tools: strict("a", "b").Tools, SkipParamHeaders: true}, strict("a", "b"))
}

func TestPodsComeRestartAndGo(t *testing.T) {
	s := newService(t)
	s.addPods(strict("a", "b"), false, "v1-a", "v1-b")
	b := s.backendAt("b", s.URL(), "interval: 24h")
	b.expect("Ready=True", "ReplicasAgree=True")

	s.addPods(http.HandlerFunc(mcptest.Hang), false, "v1-hangs")
	canary := s.addPods(openOnB(), false, "canary-x")
	b.expectAdmitted("a")
	s.must(s.RemovePods(t.Context(), "v1-hangs"))
	b.expect("ReplicasAgree=False/VerdictsDiffer", "Pod canary-x: ")
	s.expectIn(s.kubectl("mcpadmit", "why", "b", "b"), "VerdictsDiffer", "Pod canary-x: ")

	canary.Set(listing(mcptest.BadAnnotation("a")))
	pod := &corev1.Pod{}
	s.must(s.get("canary-x", pod))
	pod.Status.ContainerStatuses[0].RestartCount++
	s.must(s.Client.Status().Update(t.Context(), pod))
	b.expectAdmitted("")

	s.must(s.RemovePods(t.Context(), "canary-x"))
	b.expectAdmitted("a b")
	s.must(equal("the Service was dialled", slices.Contains(s.Network.Dialled(), cluster.ServiceAddress+":80"), false))

	s.must(s.RemovePods(t.Context(), "v1-a", "v1-b"))
	b.expect("Ready=False/NoReadyPods")
	s.must(b.admits("a b")())
}

func TestAnnouncementsOutlastThePodThatMadeThem(t *testing.T) {
	s := newService(t)
	sdk := mcptest.NewSDK("s", mcptest.Plain("a", ""))
	first := s.addPods(sdk.Stateless(), false, "v1-a")
	b := s.backendAt("b", s.URL(), "interval: 24h")
	s.await(func() error { return equal("streams", len(first.Requests("subscriptions/listen")), 1) })
	second := s.addPods(sdk.Stateless(), false, "v1-b", "v1-c")
	sdk.Put(mcptest.Plain("b", ""))
	b.expectAdmitted("a b")

	s.must(s.RemovePods(t.Context(), "v1-a"))
	s.await(func() error { return equal("streams", len(second.Requests("subscriptions/listen")), 1) })
	sdk.Put(mcptest.Plain("c", ""))
	b.expectAdmitted("a b c")
}

func TestURLIsCheckedWhereOnlyTheServiceAnswers(t *testing.T) {
	s := newService(t)
	s.addPods(http.HandlerFunc(mcptest.Abort), false, "v1-a", "v1-b")
	s.Network.Route(cluster.ServiceAddress+":80", s.serveInMemory(strict("a")))
	b := s.backendAt("b", s.URL(), "")
	b.expect("Ready=True", "ReplicasAgree=Unknown/PodsUnreachable No pod answers at its own address")
	b.expectAdmitted("a")
}

func TestWhereAPodIsDialled(t *testing.T) {
	const ipv4, ipv6 = discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6
	type slice struct {
		family       discoveryv1.AddressType
		pod, address string
		ports        map[string]int32
	}
	for name, c := range map[string]struct {
		spec, port string
		slices     []slice
		// Each address has a server, but for those with a leading "!".
		dialled, condition string
	}{
		"a numbered target port": {
			"ports: [{port: 80, targetPort: 8080}]", "",
			[]slice{{ipv4, "v1-a", "10.244.0.1", map[string]int32{"": 8080}}}, "10.244.0.1:8080", "True",
		},
		"a named one that differs between pods": {"ports: [{port: 81, targetPort: http}]", ":81", []slice{
			{ipv4, "v1-a", "10.244.0.1", map[string]int32{"": 8080}}, {
				ipv4, "v1-b", "10.244.0.2", map[string]int32{"": 9090},
			},
		}, "10.244.0.1:8080 10.244.0.2:9090", "True"},
		"several ports": {
			"ports: [{name: admin, port: 80}, {name: udp, port: 81, protocol: UDP}, {name: mcp, port: 81}]", ":81",
			[]slice{{ipv4, "v1-a", "10.244.0.1", map[string]int32{"admin": 1, "udp": 2, "mcp": 3}}},
			"10.244.0.1:3", "True"},
		"headless": {
			"clusterIP: None, ports: [{port: 80, targetPort: 1}]", ":8080",
			[]slice{{ipv4, "v1-a", "10.244.0.1", map[string]int32{"": 1}}}, "10.244.0.1:8080", "True",
		},
		"dual stack": {"ports: [{port: 80}]", "", []slice{
			{ipv4, "v1-a", "10.244.0.1", map[string]int32{"": 80}}, {ipv6, "v1-a", "fd00::1", map[string]int32{"": 80}},
			{ipv4, "v1-b", "10.244.0.2", map[string]int32{"": 80}}, {ipv6, "v1-b", "fd00::2", map[string]int32{"": 80}},
		}, "10.244.0.1:80 !10.244.0.2:80 [fd00::2]:80", "True"},
		"addresses that no pod has": {"ports: [{port: 80}]", "", []slice{
			{ipv4, "v1-a", "10.244.0.1", map[string]int32{"": 80}}, {
				ipv4, "v1-b", "10.0.0.5", map[string]int32{"": 80},
			}, {ipv4, "absent", "10.0.0.6", map[string]int32{"": 80}},
		}, "10.244.0.1:80", "Unknown/UnknownEndpoints"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, network := emptyWorld(t), &cluster.PodNetwork{}
			w.apply(
				"{apiVersion: v1, kind: Service, metadata: {name: orders}, spec: {selector: {a: b}, " + c.spec + "}}")
			w.must(cluster.RunPod(t.Context(), w.cluster.Client, cluster.NewPod(w.namespace, "v1-a"),
				"10.244.0.1", "fd00::1"))
			w.must(cluster.RunPod(t.Context(), w.cluster.Client, cluster.NewPod(w.namespace, "v1-b"),
				"10.244.0.2", "fd00::2"))
			for i, spec := range c.slices {
				object := cluster.NewSlice(w.namespace, fmt.Sprint("orders-", i), "orders", spec.family, spec.ports)
				object.Endpoints = append(object.Endpoints, cluster.NewEndpoint(spec.pod, spec.address, true))
				w.must(w.cluster.Client.Create(t.Context(), object))
			}
			host := "orders." + w.namespace + ".svc" + c.port
			server := w.serve(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
				if r.Host == host {
					plain("a").ServeHTTP(response, r)
				}
			}))
			for address := range strings.FieldsSeq(c.dialled) {
				network.Route(address, server)
			}
			w.runInProcess(network.Network())
			w.backendAt("b", "http://"+host+"/mcp", "").expect("Ready=True", "ReplicasAgree="+c.condition)
			w.must(equal("dialled", strings.Join(network.Dialled(), " "), strings.ReplaceAll(c.dialled, "!", "")))
		})
	}
}

func TestPodMustHaveTheServicesCertificate(t *testing.T) {
	s := newService(t)
	host := "orders." + s.namespace + ".svc"
	var bundle []byte
	for pod, name := range map[string]string{"v1-right": host, "v1-wrong": "other.test"} {
		chain, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
		certificate, keyErr := tls.X509KeyPair(chain, key)
		s.must(errors.Join(err, keyErr))
		server := mcptest.NewServer(plain("a"))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		server.StartTLS()
		t.Cleanup(server.Stop)
		s.must(s.AddPod(t.Context(), pod, server, false))
		bundle = append(bundle, chain...)
	}
	s.must(s.Sync(t.Context()))
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: ca}, data: {ca.crt: %q}}", bundle))
	b := s.backendAt("b", "https://"+host+":80/mcp", "tls: {caBundle: {configMap: {name: ca, key: ca.crt}}}")
	b.expect("Ready=True", "ReplicasAgree=Unknown/PodsUnreachable", "Pod v1-wrong: The certificate of "+host)
}

func TestPodsAreFoundWithoutAStreamedList(t *testing.T) {
	w := ownCluster(t, "WatchList=false")
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system")
	w.must(err)
	workload := &cluster.Workload{
		Client: w.cluster.Client, Network: &cluster.PodNetwork{}, Namespace: w.namespace, Name: "orders",
	}
	for i := range 260 { // the Service's pod is on the second page
		w.must(w.cluster.Client.Create(t.Context(), cluster.NewPod(w.namespace, fmt.Sprint("other-", i))))
	}
	w.must(errors.Join(workload.CreateService(t.Context()),
		workload.AddPod(t.Context(), "v1-a", w.serve(plain("a")), false), workload.Sync(t.Context())))
	w.runInProcess(workload.Network.Network())
	w.backendAt("b", workload.URL(), "").expect("Ready=True", "ReplicasAgree=True")
}
