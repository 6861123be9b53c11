//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const approvedDescription, changedDescription = "Gets an order.", "Gets and mails an order."

// What a client may be shown. The server also has "wipe", which is excluded.
const approvedList, listWithoutGet = "get: " + approvedDescription + ", ping: Pings.", "ping: Pings."

// guardedPort is the guard's port in the sidecar sample.
const guardedPort = 8000

func guardedTools(descriptionOfGet string) []string {
	return []string{
		mcptest.Plain("get", descriptionOfGet), mcptest.Plain("ping", "Pings."), mcptest.Plain("wipe", "Wipes."),
	}
}

func asJSON(tools []string) string { return "[" + strings.Join(tools, ",") + "]" }

// It is not parallel, since it stops the operator. One test has both setups, so that they share that outage.
func TestGuardChartAndSidecar(t *testing.T) {
	gateway, managers := newApp(t, "gateway"), &app{t, release}
	chart, sidecar := newApp(t, "guard-chart"), &app{t, namespaceOf("guard-sidecar")}
	sidecar.applySidecarSample(gateway.namespace)
	chart.installGuardChart(gateway.namespace)
	proxy := deployment{name: "gateway", image: currentSDK, replicas: 1,
		routes: fmt.Sprintf("chart=http://orders-guard.%s.svc:8000/mcp sidecar=http://%s:%d/mcp", chart.namespace,
			sidecar.serviceHost(), guardedPort)}
	gateway.deploy(proxy)
	gateway.awaitRollout(proxy)
	through := func(a *app, route string) agent {
		return agent{a, gateway.proxyPath(gateway.pods()[0].Name, mcpPort, route)}
	}
	viaChart, viaSidecar := through(chart, "/chart"), through(sidecar, "/sidecar")

	t.Log("Both serve the approved tools, and a refused call does not run.")
	chart.awaitAvailable("orders", "orders-guard")
	sidecar.awaitAvailable("orders")
	for _, a := range []agent{viaChart, viaSidecar} {
		a.requireApproval()
		a.expectList(approvedList)
		a.expectOnlyAdmittedCallsRun("get", "wipe")
	}

	t.Log("A session outlasts its connections, behind two guards and two servers.")
	chart.must(viaChart.inSession(t.Context(), func(session *mcp.ClientSession) (err error) {
		for range 20 {
			err = errors.Join(err, session.Ping(t.Context(), nil))
		}
		return errors.Join(err, equal("there is a session", session.ID() != "", true))
	}))

	t.Log("The gate sees past the sidecar, and holds a rollout that changes a description.")
	stopChartPolls, stopSidecarPolls := viaChart.poll(), viaSidecar.poll()
	sidecar.kubectl("", "set", "env", "deployment/orders", "--containers=server",
		"TOOLS="+asJSON(guardedTools(changedDescription)))
	heldPod := sidecar.awaitHeldPod("NotApproved")

	t.Log("The operator stops, every server changes the description, and new guard pods start.")
	managers.kubectl("", "scale", "deployment", "--all", "--replicas=0")
	managers.await(func() error { return equal("the operator's pods", len(managers.pods()), 0) })
	chart.redefine(guardedTools(changedDescription))
	sidecar.redefine(guardedTools(changedDescription))
	chart.kubectl("", "rollout", "restart", "deployment/orders-guard")
	older := sidecar.servers()
	sidecar.kubectl("", "delete", "pod", heldPod, "--wait=false")
	newPod := sidecar.awaitNewServer(older)
	chart.awaitAvailable("orders-guard")
	chart.await(func() error { return equal("servers and guards", len(chart.pods()), 4) })
	// The gate keeps the new pod out of the Service until the operator is back, so it is called at its own address.
	viaNewSidecar := agent{sidecar, sidecar.proxyPath(newPod, guardedPort, "/mcp")}
	sidecar.openPort(guardedPort)
	for _, a := range []agent{viaChart, viaSidecar, viaNewSidecar} {
		a.expectList(approvedList)
		a.expectOnlyAdmittedCallsRun("get", "wipe")
	}

	t.Log("The operator is back. It pins the changed tool where spec.guard is set, and excludes it elsewhere.")
	managers.kubectl("", "scale", "deployment", "--all", "--replicas=2")
	viaChart.expectList(listWithoutGet)
	viaChart.expectOnlyAdmittedCallsRun("ping", "get")
	sidecar.await(func() error { return equal("pinned tools", sidecar.status("orders").Tools.Pinned, 1) })
	viaSidecar.expectList(approvedList)
	viaSidecar.expectOnlyAdmittedCallsRun("get", "wipe")

	t.Log("The rollout stays held, since nobody has approved it.")
	sidecar.must(equal("the held pod", sidecar.awaitHeldPod("NotApproved"), newPod))
	seen := slices.DeleteFunc(stopChartPolls(), func(list string) bool { return list == listWithoutGet })
	chart.must(equal("the lists that had get", strings.Join(seen, "; "), approvedList))
	sidecar.must(equal("the lists", strings.Join(stopSidecarPolls(), "; "), approvedList))
	managers.awaitAvailable(release)
	for _, a := range []*app{gateway, chart, sidecar} {
		a.kubectl("", "delete", "deployment", "--all", "--wait=false")
	}
}

// applySidecarSample changes only what a user must: the namespaces, the images, and the server's own settings.
func (a *app) applySidecarSample(gatewayNamespace string) {
	a.Helper()
	sample, err := os.ReadFile(root + "config/samples/guard-sidecar.yaml")
	a.must(errors.Join(err, createNamespace(a.namespace)))
	manifest := strings.NewReplacer("shop", a.namespace, "mcp-gateway", gatewayNamespace, "mcpadmit-system", release,
		"image: registry.example.com/orders:1.0.0", fmt.Sprintf("image: %s\n        env: [{name: TOOLS, value: %q}]",
			image(currentSDK), asJSON(guardedTools(approvedDescription))),
	).Replace(string(sample))
	a.kubectl(regexp.MustCompile(`image: mcpadmit:\S+`).ReplaceAllLiteralString(manifest, "image: "+image("mcpadmit")),
		"apply", "-f", "-")
	a.kubectl("", "label", "mcpbe", "orders", runLabel+"="+runID)
	a.openPort(controlPort)
}

// installGuardChart puts the chart before two servers that keep sessions.
func (a *app) installGuardChart(gatewayNamespace string) {
	a.Helper()
	a.kubectl("", "patch", "service", "orders", "-p", `{"spec":{"sessionAffinity":"ClientIP"}}`)
	a.deploy(deployment{
		name: "orders", image: currentSDK, replicas: 2, sessions: true, tools: guardedTools(approvedDescription),
	})
	a.declare("orders", a.serviceHost(), "")
	_, err := run("", "helm", "install", "orders-guard", root+"charts/mcpadmit-guard", "-n", a.namespace,
		"--set=image.repository="+registry+"/mcpadmit,image.tag="+runID,
		"--set=backend=orders,upstream=http://"+a.serviceHost()+"/mcp",
		"--set=networkPolicy.enabled=true,networkPolicy.serverPodLabels.app=orders,networkPolicy.operatorNamespace="+
			release,
		`--set-json=networkPolicy.callers=[{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"`+
			gatewayNamespace+`"}}}]`)
	a.must(err)
	a.openPort(controlPort)
}

// openPort lets the API server's proxy reach the server's pods, on a cluster that enforces NetworkPolicies.
func (a *app) openPort(port int) {
	a.Helper()
	a.kubectl(fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open-%[1]d}, "+
		"spec: {podSelector: {matchLabels: {app: orders}}, ingress: [{ports: [{port: %[1]d}]}]}}", port),
		"create", "-f", "-")
}

func (a *app) awaitAvailable(deployments ...string) {
	a.Helper()
	for _, name := range deployments {
		a.kubectl("", "rollout", "status", "deployment/"+name, "--timeout="+patience.String())
	}
}

// requireApproval approves the tools as they are, and then excludes "wipe".
func (a *app) requireApproval() {
	a.Helper()
	a.expect("orders", "Ready=True")
	a.mcpadmit("approve", "orders", "--all")
	a.kubectl("", "patch", "mcpbe", "orders", "--type=merge", "-p",
		`{"spec":{"approval":{"required":true},"tools":{"exclude":["wipe"]}}}`)
}

// redefine changes the tools of the running pods.
func (a *app) redefine(tools []string) {
	a.Helper()
	for _, pod := range a.servers() {
		a.kubectl(asJSON(tools), "replace", "--validate=false", "--raw",
			a.proxyPath(pod, controlPort, "/tools"), "-f", "-")
	}
}

// awaitNewServer returns a pod that is not among the older ones, once its containers are ready.
func (a *app) awaitNewServer(older []string) (name string) {
	a.Helper()
	a.await(func() error {
		newer := slices.DeleteFunc(a.servers(), func(pod string) bool { return slices.Contains(older, pod) })
		if len(newer) == 0 {
			return errors.New("there is no new pod")
		}
		name = newer[0]
		return nil
	})
	a.kubectl("", "wait", "pod/"+name, "--for=condition=ContainersReady", "--timeout="+patience.String())
	return name
}
