// Package mcpservice finds the Service that a URL names, and recognises those that are marked as MCP servers.
// It does no I/O.
package mcpservice

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Service is what the marks are read from.
type Service struct {
	types.NamespacedName
	Labels, Annotations map[string]string
	Ports               []Port
}

// Port is a port of a Service, with the field names of the Kubernetes API.
type Port struct {
	Name        string `json:"name"`
	Number      int32  `json:"port"`
	Protocol    string `json:"protocol"`
	AppProtocol string `json:"appProtocol"`
}

// mark is one project's way to say that a Service is an MCP server.
type mark struct {
	project string
	isOn    func(*Service) bool
	// pathAnnotations are in the order in which the project reads them.
	pathAnnotations []string
}

var marks = []mark{
	{
		"agentgateway", func(s *Service) bool {
			return slices.ContainsFunc(s.Ports, Port.isAgentgateways)
		}, []string{"agentgateway.dev/mcp-path", "kgateway.dev/mcp-path"},
	},
	{
		"kagent", func(s *Service) bool {
			return s.Labels["kagent.dev/mcp-service"] == "true"
		}, []string{"kagent.dev/mcp-service-path"},
	},
	// This marks ToolHive's proxies, one for each server. The label toolhive=true would also match its gateway.
	{
		"ToolHive", func(s *Service) bool {
			return s.Labels["app"] == "mcpserver" || s.Labels["app"] == "mcpremoteproxy"
		}, nil,
	},
	{
		"mcp-lifecycle-operator", func(s *Service) bool {
			return s.Labels["app"] == "mcp-server" && s.Labels["mcp-server"] != ""
		}, nil,
	},
}

func (p Port) isAgentgateways() bool {
	protocol := strings.TrimSuffix(p.AppProtocol, "-sse")
	return protocol == "agentgateway.dev/mcp" || protocol == "kgateway.dev/mcp"
}

// MarkedBy names the project whose mark the Service has, or is empty.
func (s *Service) MarkedBy() string {
	// A guard's Service is marked so that a gateway finds it. Its MCPBackend must name the server behind it.
	if s.Labels["app.kubernetes.io/name"] == "mcpadmit-guard" {
		return ""
	}
	for _, m := range marks {
		if m.isOn(s) {
			return m.project
		}
	}
	return ""
}

// ToolHiveSelector selects the Services among which Server looks.
const ToolHiveSelector = "toolhive=true," + toolHiveTransport

const toolHiveTransport = "toolhive-transport"

// IsToolHiveProxy reports whether another Service may lead to the server's own pods.
func (s *Service) IsToolHiveProxy() bool { return s.Labels["app"] == "mcpserver" }

// Server returns the Service of the pods behind ToolHive's proxy, since only there can each pod be checked and gated.
// Any other Service is its own server, and so is the proxy of a server on stdio, whose pods have no Service.
func (s *Service) Server(toolHives map[types.NamespacedName]*Service) *Service {
	if name, ok := behindProxy(s.NamespacedName); ok && s.IsToolHiveProxy() {
		if server := toolHives[name]; server != nil && server.Labels["toolhive-name"] == s.Labels["toolhive-name"] {
			return server
		}
	}
	return s
}

// behindProxy turns ToolHive's mcp-NAME-proxy into mcp-NAME.
func behindProxy(proxy types.NamespacedName) (types.NamespacedName, bool) {
	name, ok := strings.CutSuffix(proxy.Name, "-proxy")
	return types.NamespacedName{Namespace: proxy.Namespace, Name: name}, ok && strings.HasPrefix(name, "mcp-")
}

// IsDeclared reports whether backends name a marked Service or, for ToolHive's proxy, a Service of the pods behind it.
// It goes by names, since the operator keeps no labels. A Service with a mark of its own is another server.
func IsDeclared(service types.NamespacedName, named, marked map[types.NamespacedName]bool) bool {
	if named[service] {
		return true
	}
	server, ok := behindProxy(service)
	headless := types.NamespacedName{Namespace: server.Namespace, Name: server.Name + "-headless"}
	return ok && (named[server] && !marked[server] || named[headless] && !marked[headless])
}

// URL returns the endpoint of a server's Service. Its host is the Service, whatever the annotations say.
func (s *Service) URL() (string, error) {
	port, found := s.port()
	if !found {
		return "", errors.New("it has no TCP port")
	}
	path, err := s.path(port)
	if err != nil {
		return "", err
	}
	scheme := "http"
	if port.Number == 443 || port.Name == "https" || port.AppProtocol == "https" {
		scheme = "https"
	}
	return fmt.Sprintf("%s://%s.%s.svc:%d%s", scheme, s.Name, s.Namespace, port.Number, path), nil
}

// port returns the TCP port that most likely serves MCP.
func (s *Service) port() (Port, bool) {
	for _, isLikely := range []func(Port) bool{
		Port.isAgentgateways,
		func(p Port) bool { return p.AppProtocol == "mcp" },
		func(p Port) bool { return p.Name == "mcp" },
		func(p Port) bool { return p.Name == "http" || p.Name == "https" },
		func(Port) bool { return true },
	} {
		for _, port := range s.Ports {
			if port.Protocol == "TCP" && isLikely(port) {
				return port, true
			}
		}
	}
	return Port{}, false
}

// plainPath is a path and a query, short enough for spec.url.
var plainPath = regexp.MustCompile(`^/[A-Za-z0-9._~/%:@+=,?&-]{0,1000}$`)

func (s *Service) path(port Port) (string, error) {
	if key, text := s.pathAnnotation(); text != "" {
		path := "/" + strings.TrimPrefix(text, "/")
		_, err := url.ParseRequestURI(path)
		if err != nil || !plainPath.MatchString(path) || strings.Contains(path, "//") {
			return "", fmt.Errorf("its annotation %s is %s, which is not a plain URL path", key, safetext.Quote(text))
		}
		return path, nil
	}
	if strings.HasSuffix(port.AppProtocol, "-sse") || s.Labels[toolHiveTransport] == "sse" {
		return "/sse", nil
	}
	return "/mcp", nil
}

// pathAnnotation returns the first one that is set, of the projects whose marks the Service has.
func (s *Service) pathAnnotation() (key, text string) {
	for _, m := range marks {
		for _, key := range m.pathAnnotations {
			if text := strings.TrimSpace(s.Annotations[key]); text != "" && m.isOn(s) {
				return key, text
			}
		}
	}
	return "", ""
}
