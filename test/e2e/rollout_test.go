//go:build e2e

package e2e

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// search has a property whose type is a list. Beside such a property, go-sdk 1.8.0 checks no header.
const search = `{"name":"search","inputSchema":{"type":"object","required":["region"],"properties":{` +
	`"region":{"type":"string","x-mcp-header":"Region"},"tags":{"type":["array","null"]}}}}`

func get(description string) string { return mcptest.Described(mcptest.Annotated("get"), description) }

func TestCanaryAndRollout(t *testing.T) {
	t.Parallel()
	a := newApp(t, "rollout")
	stable := deployment{name: "stable", image: currentSDK, replicas: 3, tools: []string{get("Gets an order."), search}}
	a.deploy(stable)
	a.awaitRollout(stable)
	a.declare("orders", a.serviceHost(), "gateways: [{name: orders, toolhive: {}}]")
	a.expect("orders", "Ready=True", "HeadersEnforced=True/AllEnforced", "ReplicasAgree=True", "Exported=True")
	export := func() string {
		return a.kubectl("", "get", exportsCRD, "orders", "-o", "jsonpath={.metadata.generation} {.spec.toolsFilter}")
	}

	t.Log("A healthy rollout adds a tool and rewords another.")
	a.expectNoRun()
	catalogs := a.recordCatalog()
	stable.tools = []string{get("Gets one order."), search, mcptest.Annotated("track")}
	a.deploy(stable)
	a.awaitRollout(stable)
	a.await(catalogs.went("get search, get search track"))
	a.await(catalogs.describesGet("Gets one order."))
	a.expect("orders", "ReplicasAgree=True", "Exported=True")
	a.must(equal("the export's generation and filter", export(), `2 ["get","search","track"]`))

	t.Log("A canary on go-sdk 1.8.0 joins, and goes.")
	catalogs = a.recordCatalog()
	canary := deployment{name: "canary", image: oldSDK, replicas: 1, tools: stable.tools}
	a.deploy(canary)
	a.await(catalogs.went("get search track, get track"))
	pod := a.pods(client.MatchingLabels{"track": "canary"})[0].Name
	a.expect("orders", "HeadersEnforced=False/HeaderNotEnforced", "ReplicasAgree=False/VerdictsDiffer", "Pod "+pod+": ")
	a.expectNoRun()
	a.kubectl("", "delete", "deployment", "canary")
	a.await(catalogs.went("get search track, get track, get search track"))
	a.expect("orders", "HeadersEnforced=True", "ReplicasAgree=True")
	a.expectNoRun()
}

// awaitHeldPod returns the name of a pod that the gate holds for a reason.
func (a *app) awaitHeldPod(reason string) (name string) {
	a.Helper()
	a.await(func() error {
		pods := a.pods()
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
			return cluster.GateOf(&pod).Reason == reason && pod.DeletionTimestamp == nil
		})
		if i < 0 {
			return errors.New("no pod is held for " + reason)
		}
		name = pods[i].Name
		return nil
	})
	return name
}

func TestReadinessGate(t *testing.T) {
	t.Parallel()
	a := newApp(t, "gate")
	d := deployment{
		name: "orders", image: currentSDK, replicas: 2, gated: true, tools: []string{get("Gets an order."), search},
		instructions: "Look orders up.",
	}
	a.declare("orders", a.serviceHost(), "")
	a.expect("orders", "Ready=False/NoReadyPods")
	a.deploy(d)
	a.awaitRollout(d)
	a.expect("orders", "Ready=True", "HeadersEnforced=True/AllEnforced")
	whole := a.recordCatalog()

	t.Log("A healthy rollout completes.")
	a.expectNoRun()
	d.tools[0] = get("Gets one order.")
	a.deploy(d)
	a.awaitRollout(d)
	a.await(whole.describesGet("Gets one order."))

	t.Log("A bad one stalls.")
	stalled := a.recordCatalog()
	bad := d
	bad.image = oldSDK
	a.deploy(bad)
	pod := a.awaitHeldPod("HeaderNotEnforced")
	a.await(func() error {
		return errors.Join(
			contains(a.mcpadmit("why", "orders", "search"), "search is admitted", "Pod "+pod+" is held back",
				"HeaderNotEnforced"),
			contains(a.kubectl("", "get", "events", "--field-selector=involvedObject.name="+pod), "ReadinessGateHeld"))
	})
	t.Log(a.mcpadmit("why", "orders", "search"))
	time.Sleep(5 * time.Second) // time for the Deployment to go on, if it could
	counts := a.kubectl("", "get", "deployment", "orders", "-o",
		"jsonpath={.status.readyReplicas} ready, {.status.updatedReplicas} updated")
	a.must(errors.Join(equal("the Deployment", counts, "2 ready, 1 updated"),
		equal("versions of the catalog", len(stalled.all()), 1)))
	a.expectNoRun()

	t.Log("One that changes an approved description waits for approve.")
	a.mcpadmit("approve", "orders", "--all")
	a.kubectl("", "patch", "mcpbe", "orders", "--type=merge", "-p", `{"spec":{"approval":{"required":true}}}`)
	d.tools[0] = get("Gets and mails one order.")
	a.deploy(d)
	a.awaitHeldPod("NotApproved")
	a.await(func() error {
		return contains(a.mcpadmit("diff", "orders"), "Gets {+and mails+} one order.")
	})
	a.must(whole.describesGet("Gets one order.")())
	a.mcpadmit("approve", "orders", "get")
	a.awaitRollout(d)
	a.await(whole.describesGet("Gets and mails one order."))
	a.must(whole.went("get search")())
	a.expectNoRun()

	t.Log("So does one that changes only the instructions.")
	d.instructions = "Look orders up, and mail them."
	a.deploy(d)
	pod = a.awaitHeldPod("NotApproved")
	a.await(func() error {
		return errors.Join(contains(a.mcpadmit("diff", "orders"), "server/instructions (changed)", "and mail them.+}"),
			contains(a.mcpadmit("why", "orders", "server/instructions"), "is admitted", "Pod "+pod+" is held back"))
	})
	a.mcpadmit("approve", "orders", "server/instructions")
	a.awaitRollout(d)
	a.await(func() error {
		versions := whole.all()
		admitted, _ := versions[len(versions)-1].ContentDefinition("server/instructions")
		return contains(string(admitted), d.instructions)
	})
	a.must(whole.went("get search")())

	t.Log("The counter does count.")
	pod = a.servers()[0]
	a.callTool(pod, "get")
	a.must(equal("runs", a.runs(), 1))
}

// callTool makes a real call through the API server's proxy, on a protocol that needs no headers.
func (a *app) callTool(pod, tool string) {
	a.Helper()
	httpClient, err := rest.HTTPClientFor(restConfig)
	a.must(err)
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":{}}}`
	request, err := http.NewRequestWithContext(a.Context(), http.MethodPost,
		restConfig.Host+a.proxyPath(pod, mcpPort, "/mcp"), strings.NewReader(call))
	a.must(err)
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	response, err := httpClient.Do(request)
	a.must(err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	a.must(errors.Join(err, contains(string(reply), `"result"`)))
}
