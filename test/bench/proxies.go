package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// The tools that are called. The first declares a header, so that the guard has all of its work to do.
const smallTool, largeTool = "search", "export"

const largeResultBytes = 100_000_000

// testbed is one server, and what is needed to start proxies before it.
type testbed struct {
	cluster           *cluster.Cluster
	server            *httptest.Server
	definitions       []string
	guardProgram      string
	bareProxyProgram  string
	definitionsOrigin string
}

func withTestbed(measure func(*testbed) error) (err error) {
	list, name, err := sampleList()
	if err != nil {
		return err
	}
	sample, err := mcpclient.ReadSaved(strings.NewReader(`{"tools":[` + list + "]}"))
	if err != nil {
		return err
	}
	b := &testbed{
		definitions: []string{mcptest.Annotated(smallTool), mcptest.Plain(largeTool, "")}, definitionsOrigin: name,
	}
	for _, tool := range sample.Tools {
		b.definitions = append(b.definitions, string(tool))
	}
	server := newFleetServer([]string{strings.Join(b.definitions, ",")}, true)
	server.intercept = answerCalls
	b.server = httptest.NewServer(server)
	defer b.server.Close()

	if b.cluster, err = cluster.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.cluster.Stop()) }()
	var guardErr, bareErr error
	b.guardProgram, guardErr = b.cluster.Build("guard", "./cmd/guard")
	b.bareProxyProgram, bareErr = b.cluster.Build("bareproxy", "./test/bench/bareproxy")
	if err := cmp.Or(guardErr, bareErr, b.cluster.Client.Create(background, catalogOf(b.definitions))); err != nil {
		return err
	}
	return measure(b)
}

func catalogOf(definitions []string) *corev1.ConfigMap {
	payload := catalogtest.Payload(definitions...)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: catalog.ConfigMapName("orders")},
		Data:       payload.Data, BinaryData: payload.BinaryData,
	}
}

var resultChunk = strings.Repeat(
	"Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt ut labore. ",
	1000)[:100_000]

func answerCalls(w http.ResponseWriter, _ *http.Request, request mcptest.Request, _ int) bool {
	switch request.Params.Name {
	case smallTool:
		mcptest.WriteResult(w, request, `{"resultType":"complete","content":[{"type":"text","text":"search ran"}]}`)
	case largeTool:
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w,
			`data: {"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[{"type":"text","text":"`,
			request.ID)
		for range largeResultBytes / len(resultChunk) {
			_, _ = io.WriteString(w, resultChunk)
		}
		fmt.Fprint(w, "\"}]}}\n\n")
	default:
		return false
	}
	return true
}

// proxy is a running program between the benchmark's client and the server.
type proxy struct {
	*cluster.Process
	name, url, toolPrefix string
}

func (b *testbed) upstream() string { return b.server.URL + "/0" }

func (b *testbed) startGuard(args ...string) (*proxy, error) {
	guard, err := cluster.StartGuard(b.guardProgram, []string{"KUBECONFIG=" + b.cluster.Kubeconfig}, b.upstream(),
		append(args, "--backend", "default/orders")...)
	if err != nil {
		return nil, err
	}
	return &proxy{Process: guard.Process, name: "the guard", url: guard.URL}, nil
}

func (b *testbed) startBareProxy() (*proxy, error) {
	address, err := mcptest.ReservedAddress()
	if err != nil {
		return nil, err
	}
	process, err := cluster.StartProcess(b.bareProxyProgram, nil, address, b.server.URL)
	if err != nil {
		return nil, err
	}
	p := &proxy{Process: process, name: "the bare proxy", url: "http://" + address + "/0"}
	if err := cluster.Await(time.Minute, p.callSmall); err != nil {
		p.Crash()
		return nil, err
	}
	return p, nil
}

func (b *testbed) startVMCP() (*proxy, error) {
	address, err := mcptest.ReservedAddress()
	if err != nil {
		return nil, err
	}
	gateway := cluster.VMCP{
		Program: filepath.Join(b.cluster.Root, "bin/interop/vmcp"), Dir: b.cluster.Dir, Address: address,
		Upstream: b.upstream(),
	}
	for _, tool := range catalogtest.Catalog(b.definitions...).Index().Tools {
		gateway.Filter = append(gateway.Filter, tool.Name)
	}
	process, err := gateway.Start()
	return &proxy{Process: process, name: "vMCP", url: gateway.URL(), toolPrefix: cluster.VMCPPrefix}, err
}

// withProxies starts the guard, the bare proxy and vMCP anew, so that each has a peak memory of its own.
func (b *testbed) withProxies(measure func(guard, bare, vmcp *proxy) error) error {
	var proxies []*proxy
	startGuard := func() (*proxy, error) { return b.startGuard() }
	for _, start := range []func() (*proxy, error){startGuard, b.startBareProxy, b.startVMCP} {
		p, err := start()
		if err != nil {
			return err
		}
		defer p.Crash()
		proxies = append(proxies, p)
	}
	return measure(proxies[0], proxies[1], proxies[2])
}
