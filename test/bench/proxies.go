package main

import (
	"cmp"
	"errors"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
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
	cluster          *cluster.Cluster
	server           *httptest.Server
	guardProgram     string
	bareProxyProgram string

	// These say what the server does. They change only while no proxy runs.
	definitions []string
	list        []byte
	streams     bool
	rules       []v1alpha1.CallRule
}

func withTestbed(measure func(*testbed) error) (err error) {
	b := &testbed{}
	b.server = httptest.NewServer(b)
	defer b.server.Close()

	if b.cluster, err = cluster.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.cluster.Stop()) }()
	var guardErr, bareErr error
	b.guardProgram, guardErr = b.cluster.Build("guard", "./cmd/guard")
	b.bareProxyProgram, bareErr = b.cluster.Build("bareproxy", "./test/bench/bareproxy")
	if err := cmp.Or(guardErr, bareErr, b.cluster.Client.Create(background, b.catalogOf(nil))); err != nil {
		return err
	}
	return measure(b)
}

// serveTools has the server list that many tools, and admits them all.
func (b *testbed) serveTools(count int) error {
	sample, err := mcpclient.ReadSaved(strings.NewReader(`{"tools":[` + realisticTools(1, count-2) + "]}"))
	if err != nil {
		return err
	}
	b.definitions = []string{mcptest.Annotated(smallTool)}
	for _, tool := range sample.Tools {
		b.definitions = append(b.definitions, string(tool))
	}
	b.definitions = append(b.definitions, mcptest.Plain(largeTool, ""))
	b.list = []byte(`{"resultType":"complete","tools":[` + strings.Join(b.definitions, ",") + "]}")
	return b.cluster.Client.Update(background, b.catalogOf(b.definitions))
}

func (b *testbed) catalogOf(definitions []string) *corev1.ConfigMap {
	payload := catalogtest.WithRules(b.rules...).Payload(definitions...)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: catalog.ConfigMapName("orders")},
		Data:       payload.Data, BinaryData: payload.BinaryData,
	}
}

// proxy is a running program between the benchmark's client and the server.
type proxy struct {
	*cluster.Process
	name, url, toolPrefix string
}

func (b *testbed) upstream() string { return b.server.URL + "/0" }

func (b *testbed) startGuard() (*proxy, error) {
	guard, err := cluster.StartGuard(b.guardProgram, []string{"KUBECONFIG=" + b.cluster.Kubeconfig}, b.upstream(),
		"--backend", "default/orders")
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
	if err := cluster.Await(time.Minute, calling("small", smallArguments)(p)); err != nil {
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

// withProxies starts the guard, the bare proxy and perhaps vMCP anew, so that each has a peak memory of its own.
func (b *testbed) withProxies(withVMCP bool, measure func(proxies []*proxy) error) error {
	starts := []func() (*proxy, error){b.startGuard, b.startBareProxy}
	if withVMCP {
		starts = append(starts, b.startVMCP)
	}
	var proxies []*proxy
	for _, start := range starts {
		p, err := start()
		if err != nil {
			return err
		}
		defer p.Crash()
		proxies = append(proxies, p)
	}
	return measure(proxies)
}
