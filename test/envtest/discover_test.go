package envtest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// markedService makes a Service from flow-style members of its metadata and of its port.
func (w *world) markedService(name, metadata, port string) {
	w.Helper()
	w.apply(fmt.Sprintf(
		"apiVersion: v1\nkind: Service\nmetadata: {name: %s, %s}\nspec: {clusterIP: None, ports: [{port: 8080, %s}]}",
		name, metadata, port))
}

// declare makes a suspended backend, so that no manager looks the Service up.
func (w *world) declare(name, host string) *backend {
	w.Helper()
	return w.backendAt(name, "http://"+host+":8080/mcp", "suspend: true")
}

// No manager watches these namespaces, so the manifests can be applied as they are.
func TestDiscover(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	other := *w
	other.namespace = w.newNamespace()
	w.markedService("orders", "annotations: {agentgateway.dev/mcp-path: /v1/mcp}", "appProtocol: agentgateway.dev/mcp")
	w.markedService("jobs", "labels: {app: mcpserver}", "")
	w.markedService("odd",
		`labels: {kagent.dev/mcp-service: "true"}, annotations: {kagent.dev/mcp-service-path: "/a\n---\n\e[2J"}`, "")
	w.markedService("declared", "labels: {app: mcpserver}", "")
	w.markedService("shared", "labels: {app: mcpserver}", "")
	w.markedService("web", "", "")
	other.markedService("far", "labels: {app: mcp-server, mcp-server: far}", "")
	w.declare("jobs", "declared."+w.namespace+".svc") // it has the name of another Service
	other.declare("remote", "shared."+w.namespace+".svc.cluster.local")

	text := w.kubectl("mcpadmit", "discover")
	t.Log(text)
	w.expectIn(columns(text), "3 of 5 marked Services", "orders agentgateway http://orders."+w.namespace+
		".svc:8080/v1/mcp", "jobs ToolHive", "odd kagent -", `"/a\u000A---\u000A\u001B[2J"`)
	w.expectIn(columns(w.kubectl("mcpadmit", "discover", "-A")), other.namespace+" far mcp-lifecycle-operator",
		w.namespace+" orders")
	w.expectIn(w.kubectl("mcpadmit", "discover", "-l", "app=mcpserver", "-o", "json"), `"backend": "jobs-2"`)

	_, err := w.awaitOutput([]string{"discover", w.viewer("list", "services,mcpbackends")},
		"only those in "+w.namespace+" are considered", "4 of 5 marked Services")
	w.must(err)

	_, err = w.cluster.Run("", "sh", "-c",
		"kubectl mcpadmit discover -o yaml -n "+w.namespace+" | kubectl create --validate=strict -f -")
	w.must(err)
	w.must(equal("backends", w.kubectl("get", "mcpbe", "-o",
		"jsonpath={range .items[*]}{.metadata.name} {.spec.url};{end}"), strings.ReplaceAll(
		"jobs http://declared.NS.svc:8080/mcp;jobs-2 http://jobs.NS.svc:8080/mcp;orders "+
			"http://orders.NS.svc:8080/v1/mcp;", "NS", w.namespace)))
	w.expectIn(w.kubectl("mcpadmit", "discover"), "1 of 5 marked Services")
}

// toolHiveServer makes the Services that ToolHive has for an MCPServer.
func (w *world) toolHiveServer(name, transport string) {
	w.Helper()
	labels := `toolhive: "true", toolhive-name: ` + name
	w.markedService("mcp-"+name+"-proxy", "labels: {app: mcpserver, "+labels+"}", "name: http")
	if transport == "stdio" {
		return
	}
	for _, service := range []string{"mcp-" + name, "mcp-" + name + "-headless"} {
		w.markedService(service, fmt.Sprintf("labels: {app: %s, toolhive-transport: %s, %s}", name, transport, labels),
			"name: port-8080")
	}
}

func TestAToolHiveServerIsFoundOnceAndAtItsPods(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	scrape := w.withMetrics()
	w.toolHiveServer("orders", "streamable-http")
	w.toolHiveServer("old", "sse")
	w.toolHiveServer("jobs", "streamable-http")
	w.toolHiveServer("files", "stdio")
	w.start()
	expectUndeclared := func(want int) {
		w.Helper()
		w.expectIn(w.kubectl("mcpadmit", "discover"), fmt.Sprintf("%d of 4 marked Services", want))
		w.await(func() error {
			return contains(scrape(),
				fmt.Sprintf("mcpadmit_undeclared_services{backend_namespace=%q} %d\n", w.namespace, want))
		})
	}
	expectUndeclared(4)
	for _, selector := range []string{"", "app=mcpserver"} {
		w.expectIn(columns(w.kubectl("mcpadmit", "discover", "-l", selector)),
			"mcp-orders ToolHive http://mcp-orders."+w.namespace+".svc:8080/mcp",
			"mcp-old ToolHive http://mcp-old."+w.namespace+".svc:8080/sse",
			"mcp-files-proxy ToolHive http://mcp-files-proxy."+w.namespace+".svc:8080/mcp")
	}
	for i, service := range []string{"mcp-orders", "mcp-old-proxy", "mcp-jobs-headless", "mcp-files-proxy"} {
		w.declare(service, service+"."+w.namespace+".svc")
		expectUndeclared(3 - i)
	}
}

func TestUndeclaredServicesAreCounted(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t, "--leader-elect")
	scrape := w.withMetrics()
	w.markedService("orders", "labels: {app: mcpserver}", "")
	w.markedService("jobs", "", "appProtocol: kgateway.dev/mcp")
	w.markedService("web", "", "")
	counts := func(scrape func() string, want int) func() error {
		return func() error {
			return contains(scrape(),
				fmt.Sprintf("mcpadmit_undeclared_services{backend_namespace=%q} %d\n", w.namespace, want))
		}
	}
	// A later flag overrides the address, and the scraper's token is good for every manager.
	startAnother := func(args ...string) func() string {
		url := "https://" + w.listenOn("--metrics-bind-address") + "/metrics"
		token, err := w.cluster.Token(w.namespace, "scraper")
		w.must(err)
		w.start(args...)
		return func() string {
			_, body, _ := fetch(url, token)
			return body
		}
	}
	w.start()
	w.await(counts(scrape, 2))

	scrapeStandby, scrapeShard := startAnother(), startAnother("--watch-label-selector=shard=a")
	w.await(func() error { return contains(scrapeStandby(), "go_goroutines") })
	w.await(counts(scrapeShard, 2))
	orders := w.declare("orders", "orders."+w.namespace+".svc") // it is not the shard's
	bothCount := func(want int) {
		w.Helper()
		w.await(func() error { return errors.Join(counts(scrape, want)(), counts(scrapeShard, want)()) })
	}
	bothCount(1)
	w.kubectl("delete", "service", "jobs")
	bothCount(0)
	orders.delete()
	w.kubectl("label", "service", "web", "kagent.dev/mcp-service=true")
	bothCount(2)
	w.must(equal("the standby counts", strings.Contains(scrapeStandby(), "mcpadmit_undeclared_services"), false))
}
