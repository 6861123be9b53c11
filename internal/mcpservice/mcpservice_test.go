package mcpservice

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

type labels = map[string]string

var orders = types.NamespacedName{Namespace: "shop", Name: "orders"}

func TestMarks(t *testing.T) {
	metrics, web := Port{"metrics", 9090, "TCP", ""}, Port{"http", 80, "TCP", ""}
	with := func(appProtocol string) []Port { return []Port{metrics, web, {"x", 3000, "TCP", appProtocol}} }
	kagent := labels{"kagent.dev/mcp-service": "true"}
	for _, c := range []struct {
		service      Service
		project, url string
	}{
		{Service{Ports: with("agentgateway.dev/mcp")}, "agentgateway", "http://orders.shop.svc:3000/mcp"},
		{Service{Ports: with("agentgateway.dev/mcp-sse")}, "agentgateway", "http://orders.shop.svc:3000/sse"},
		{
			Service{Ports: with("kgateway.dev/mcp-sse"), Annotations: labels{"agentgateway.dev/mcp-path": "/v1"}},
			"agentgateway", "http://orders.shop.svc:3000/v1",
		},
		{
			Service{Ports: with("mcp"), Labels: kagent, Annotations: labels{"kagent.dev/mcp-service-path": "api\n"}},
			"kagent", "http://orders.shop.svc:3000/api",
		},
		{
			Service{
				Ports: with("kgateway.dev/mcp"), Labels: kagent,
				Annotations: labels{"kagent.dev/mcp-service-path": "/k"},
			}, "agentgateway", "http://orders.shop.svc:3000/k",
		},
		{Service{Ports: with(""), Labels: labels{"app": "mcpserver"}}, "ToolHive", "http://orders.shop.svc:80/mcp"},
		{
			Service{Ports: []Port{{"", 443, "TCP", ""}}, Labels: labels{"app": "mcpremoteproxy"}}, "ToolHive",
			"https://orders.shop.svc:443/mcp",
		},
		{
			Service{
				Ports: []Port{{"mcp", 53, "UDP", ""}, metrics}, Labels: labels{"app": "mcp-server", "mcp-server": "o"},
			}, "mcp-lifecycle-operator", "http://orders.shop.svc:9090/mcp",
		},
		{Service{Labels: kagent}, "kagent", ""},
		{Service{Ports: with("mcp")}, "", ""},
		{
			Service{Ports: with("agentgateway.dev/mcp"), Labels: labels{"app.kubernetes.io/name": "mcpadmit-guard"}},
			"", "",
		},
		{Service{Labels: labels{"toolhive": "true", "app": "virtualmcpserver"}}, "", ""},
		{Service{Labels: labels{"app": "mcp-server", "kagent.dev/mcp-service": "false"}}, "", ""},
	} {
		c.service.NamespacedName = orders
		if got := c.service.MarkedBy(); got != c.project {
			t.Errorf("%+v is marked by %q", c, got)
		}
		if got, err := c.service.URL(); c.project != "" && (got != c.url || (err == nil) != (c.url != "")) {
			t.Errorf("%+v has the URL %q, %v", c, got, err)
		}
	}
}

func TestTheOlderPathAnnotationComesSecond(t *testing.T) {
	const newer, older = "agentgateway.dev/mcp-path", "kgateway.dev/mcp-path"
	for _, c := range []struct {
		appProtocol string
		annotations labels
		want        string
	}{
		{"kgateway.dev/mcp", labels{older: "/old"}, "/old"},
		{"agentgateway.dev/mcp-sse", labels{older: "/old"}, "/old"},
		{"kgateway.dev/mcp", labels{newer: "/new", older: "/old"}, "/new"},
		{"kgateway.dev/mcp", labels{newer: "", older: "/old"}, "/old"},
		{"mcp", labels{older: "/old"}, "/mcp"},
	} {
		service := Service{orders, nil, c.annotations, []Port{{"", 80, "TCP", c.appProtocol}}}
		if got, err := service.URL(); got != "http://orders.shop.svc:80"+c.want {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
	service := Service{orders, nil, labels{older: "/a b"}, []Port{{"", 80, "TCP", "kgateway.dev/mcp"}}}
	if _, err := service.URL(); err == nil || !strings.Contains(err.Error(), older) {
		t.Errorf("a bad path gave %v", err)
	}
}

func TestAnAnnotationGivesOnlyAPath(t *testing.T) {
	for path, want := range map[string]string{
		"@example.test/": "/@example.test/", ".example.test": "/.example.test", "/a%20b?c=d": "/a%20b?c=d",
		"http://example.test/": "", "//example.test": "", "/a\nb: c": "", "/\x1b[2J": "", "/$(id)": "", "/%zz": "",
		"/a#b": "", strings.Repeat("a", 3000): "",
	} {
		service := Service{
			orders, nil, labels{"agentgateway.dev/mcp-path": path}, []Port{{"", 80, "TCP", "agentgateway.dev/mcp"}},
		}
		got, err := service.URL()
		if strings.TrimPrefix(got, "http://orders.shop.svc:80") != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", path, got, err)
		}
	}
}

func inShop(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "shop", Name: name}
}

func TestToolHivesProxyLeadsToTheServer(t *testing.T) {
	toolHives := map[types.NamespacedName]*Service{}
	for name, transport := range map[string]string{"orders": "streamable-http", "old": "sse", "far-remote": "sse"} {
		toolHives[inShop("mcp-"+name)] = &Service{
			inShop("mcp-" + name), labels{"toolhive-name": name, "toolhive-transport": transport}, nil,
			[]Port{{"port-3000", 3000, "TCP", ""}},
		}
	}
	for _, c := range []struct{ service, app, name, want string }{
		{"mcp-orders-proxy", "mcpserver", "orders", "http://mcp-orders.shop.svc:3000/mcp"},
		{"mcp-old-proxy", "mcpserver", "old", "http://mcp-old.shop.svc:3000/sse"},
		{"mcp-stdio-proxy", "mcpserver", "stdio", "http://mcp-stdio-proxy.shop.svc:8080/mcp"},
		{"mcp-far-remote-proxy", "mcpremoteproxy", "far", "http://mcp-far-remote-proxy.shop.svc:8080/mcp"},
		{"mcp-orders-proxy", "mcpserver", "another", "http://mcp-orders-proxy.shop.svc:8080/mcp"},
	} {
		proxy := Service{
			inShop(c.service), labels{"app": c.app, "toolhive-name": c.name}, nil, []Port{{"http", 8080, "TCP", ""}},
		}
		if got, err := proxy.Server(toolHives).URL(); got != c.want {
			t.Errorf("%+v leads to %q, %v", c, got, err)
		}
	}
}

func TestIsDeclared(t *testing.T) {
	marked := map[types.NamespacedName]bool{inShop("mcp-jobs"): true}
	for _, c := range []struct {
		service string
		named   types.NamespacedName
		want    bool
	}{
		{"orders", orders, true},
		{"mcp-orders-proxy", inShop("mcp-orders-proxy"), true},
		{"mcp-orders-proxy", inShop("mcp-orders"), true},
		{"mcp-orders-proxy", inShop("mcp-orders-headless"), true},
		{"mcp-orders-proxy", types.NamespacedName{Namespace: "lab", Name: "mcp-orders"}, false},
		{"mcp-jobs-proxy", inShop("mcp-jobs"), false},
		{"mcp-orders", inShop("mcp-orders-headless"), false},
		{"orders-proxy", orders, false},
	} {
		if IsDeclared(inShop(c.service), map[types.NamespacedName]bool{c.named: true}, marked) != c.want {
			t.Errorf("%+v does not hold", c)
		}
	}
}

func TestNamedBy(t *testing.T) {
	for url, want := range map[string]bool{
		"http://orders.shop.svc:8080/mcp":         true,
		"https://Orders.shop.svc.cluster.local./": true, "http://orders.shop": true,
		"http://orders": false, "http://orders.shop.svc.example.test": false, "http://orders.shop-eu.svc": false,
		"http://example.test/orders.shop.svc": false, "%": false,
	} {
		if got, ok := NamedBy(url, "cluster.local"); (ok && got == orders) != want {
			t.Errorf("%s names %v", url, got)
		}
	}
}
