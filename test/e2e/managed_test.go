//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// It is not parallel, since it upgrades and stops the operator.
func TestManagedGuard(t *testing.T) {
	a, gateway, managers := newApp(t, "managed"), newApp(t, "managed-gateway"), &app{t, release}
	server := deployment{
		name:     "orders",
		image:    oldSDK,
		replicas: 1,
		tools:    []string{mcptest.Plain("ping", "Pings."), search},
	}
	a.deploy(server)
	proxy := deployment{
		name: "gateway", image: currentSDK, replicas: 1,
		routes: fmt.Sprintf("guard=http://orders-guard.%s.svc:8000/mcp", a.namespace),
	}
	gateway.deploy(proxy)

	t.Log("One manifest gives a guard, through which a real client works.")
	a.declare("orders", a.serviceHost(), "guard: {}, gateways: [{name: orders, toolhive: {}}]")
	a.kubectl("", "wait", "mcpbe/orders", "--for=condition=GuardReady", "--timeout="+patience.String())
	a.must(contains(proxy.routes, a.status("orders").Guard.URL))
	gateway.awaitRollout(proxy)
	guarded := agent{a, gateway.proxyPath(gateway.pods()[0].Name, mcpPort, "/guard")}
	guarded.expectList("ping: Pings., search: ")

	t.Log("The tool that go-sdk 1.8.0 leaves open is guarded.")
	a.expect("orders", "HeadersEnforced=False/HeaderNotEnforced", "Exported=True")
	a.must(errors.Join(contains(a.mcpadmit("why", "orders", "search"), "search is guarded"),
		equal("the export", a.kubectl("", "get", exportsCRD, "orders", "-o=jsonpath={.spec.toolsFilter}"), `["ping"]`)))
	a.expectNoRun()
	a.must(errors.Join(contains(guarded.search("us", "eu"), "-32020"), equal("runs after a lie", a.runs(), 0)))
	a.must(errors.Join(contains(guarded.search("eu", "eu"), `"result"`), equal("runs", a.runs(), 1)))
	direct := agent{a, a.proxyPath(a.servers()[0], mcpPort, "/mcp")}
	a.must(errors.Join(contains(direct.search("us", "eu"), `"result"`), equal("runs after a direct lie", a.runs(), 2)))

	t.Log("An upgrade of the operator rolls the guard under load.")
	a.awaitAvailable("orders-guard")
	stopLoad := guarded.load("ping")
	next := runID + "-next"
	_, err := run("", "skopeo", "copy", fmt.Sprint("--dest-tls-verify=", !servesPlainHTTP()),
		"oci-archive:"+*managerImage, "docker://"+registry+"/mcpadmit:"+next)
	a.must(err)
	_, err = run("", "helm", "upgrade", release, root+"charts/mcpadmit", "-n", release, "--reuse-values",
		"--set=image.tag="+next)
	a.must(err)
	a.awaitGuardPods(func(image, _ string) bool { return strings.HasSuffix(image, next) })
	a.expect("orders", "GuardReady=True/Serving")

	t.Log("It goes on while the operator is down, even if a pod is replaced.")
	managers.kubectl("", "scale", "deployment", "--all", "--replicas=0")
	managers.await(func() error { return equal("the operator's pods", len(managers.pods()), 0) })
	deleted := a.pods(guardPods)[0].Name
	a.kubectl("", "delete", "pod", deleted, "--wait=false")
	a.awaitGuardPods(func(_, name string) bool { return name != deleted })
	calls, failures := stopLoad()
	t.Logf("%d calls were made.", calls)
	a.must(errors.Join(failures, equal("some were made", calls > 10, true), equal("runs", a.runs(), 2+calls)))

	t.Log("An operator that has a sidecar checks the URL, and says so.")
	managers.kubectl("", "patch", "deployment", release, "--type=json", "-p", fmt.Sprintf(
		`[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"istio-proxy","image":%q,`+
			`"env":[{"name":"ROUTES","value":"a=b"}],`+
			`"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]}}}}]`, image(currentSDK)))
	managers.kubectl("", "scale", "deployment", "--all", "--replicas=1")
	a.expect("orders", "ReplicasAgree=Unknown/PodsUnreachable", "the sidecar istio-proxy")
	a.must(equal("checkedBy", a.status("orders").Replicas.CheckedBy, v1alpha1.CheckedByURL))
	managers.kubectl(
		"",
		"patch",
		"deployment",
		release,
		"--type=json",
		"-p",
		`[{"op":"remove","path":"/spec/template/spec/containers/1"},{"op":"replace","path":"/spec/replicas","value":2}]`,
	)
	a.expect("orders", "ReplicasAgree=True")

	t.Log("The guard goes with its backend.")
	a.kubectl("", "delete", "mcpbe", "orders")
	a.await(func() error { return equal("what is left", a.guardObjects(), "") })
	managers.awaitAvailable(release)
	for _, a := range []*app{a, gateway} {
		a.kubectl("", "delete", "deployment", "--all", "--wait=false")
	}
}

func TestAnAuthorOfBackendsGainsNothingThroughAGuard(t *testing.T) {
	t.Parallel()
	a := newApp(t, "author")
	a.kubectl("", "create", "role", "author", "--verb=*", "--resource=mcpbackends")
	a.kubectl("", "create", "rolebinding", "author", "--role=author", "--user=eve")
	a.kubectl("", "create", "secret", "generic", "database", "--from-literal=password=s3cret")
	apply := func(name, spec string) error {
		_, err := run(fmt.Sprintf("{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPBackend, "+
			"metadata: {name: %s, labels: {%s: %s}}, spec: {%s}, status: {guard: {upstream: {url: 'http://a'}}}}",
			name, runLabel, runID, spec), "kubectl", "create", "--as=eve", "-n", a.namespace, "-f", "-")
		return err
	}
	own := "url: 'https://" + a.serviceHost() + "/mcp', "
	for _, field := range []string{"image: evil", "volumes: []", "serviceAccountName: default", "extraArgs: [a]"} {
		a.must(contains(fmt.Sprint(apply("pod", own+"guard: {"+field+"}")), "unknown field"))
	}
	opening := apply("open", own+"guard: {callers: [{ipBlock: {cidr: 0.0.0.0/0}}]}")
	a.must(contains(fmt.Sprint(opening), "needs the right to create NetworkPolicies"))
	for name, c := range map[string]struct{ spec, want string }{
		"ca":          {own + "tls: {caBundle: {secret: {name: database, key: password}}}", "SecretRefused"},
		"certificate": {own + "tls: {clientCertificate: {name: database}}", "ClientCertificateNotSupported"},
		"address":     {"url: 'http://" + release + "-metrics." + release + ".svc:8443/mcp'", "AddressDenied"},
		"no-server":   {own + "interval: 1h", "UpstreamNotListed"},
	} {
		a.must(apply(name, c.spec+", guard: {}"))
		a.expect(name, "GuardReady=False", "There is no guard yet.", c.want)
	}
	a.must(equal("the objects of guards", a.guardObjects(), ""))
}

var guardPods = client.MatchingLabels{"app.kubernetes.io/name": "mcpadmit-guard"}

func (a *app) guardObjects() string {
	return a.kubectl("", "get", "deployments,pods,services,serviceaccounts,roles,rolebindings,pdb,networkpolicies",
		"--selector=app.kubernetes.io/name=mcpadmit-guard", "-o=name")
}

// awaitGuardPods waits until there are two, which are available and both match.
func (a *app) awaitGuardPods(matches func(image, name string) bool) {
	a.Helper()
	a.await(func() error {
		pods := a.pods(guardPods)
		differs := slices.ContainsFunc(pods,
			func(pod corev1.Pod) bool { return !matches(pod.Spec.Containers[0].Image, pod.Name) })
		return errors.Join(equal("the guard's pods", len(pods), 2), equal("an old one is left", differs, false))
	})
	a.awaitAvailable("orders-guard")
}

// search calls that tool with one region in the header and one in the body, and returns the reply.
func (a agent) search(inHeader, inBody string) string {
	a.Helper()
	body := fmt.Sprintf(
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","arguments":{"region":%q},`+
			`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},`+
			`"io.modelcontextprotocol/clientInfo":{"name":"agent","version":"1"}}}}`,
		inBody,
	)
	request, err := http.NewRequestWithContext(a.Context(), http.MethodPost, restConfig.Host+a.path,
		strings.NewReader(body))
	httpClient, clientErr := rest.HTTPClientFor(restConfig)
	a.must(errors.Join(err, clientErr))
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"search"},
		"Mcp-Param-Region": {inHeader},
	}
	response, err := httpClient.Do(request)
	a.must(err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	a.must(err)
	return string(reply)
}

// load has two clients call a tool again and again, until the function that it returns is called.
func (a agent) load(tool string) (stop func() (calls int, failures error)) {
	running, cancel := context.WithCancel(a.Context())
	var clients sync.WaitGroup
	var calls atomic.Int64
	failures := make([]error, 2)
	for i := range failures {
		clients.Go(func() {
			failures[i] = a.inSession(a.Context(), func(session *mcp.ClientSession) (err error) {
				for ; running.Err() == nil && err == nil; calls.Add(1) {
					_, err = session.CallTool(a.Context(), &mcp.CallToolParams{Name: tool, Arguments: struct{}{}})
					time.Sleep(100 * time.Millisecond) // the node may share its processors with the test
				}
				return err
			})
		})
	}
	return func() (int, error) {
		cancel()
		clients.Wait()
		return int(calls.Load()), errors.Join(failures...)
	}
}
