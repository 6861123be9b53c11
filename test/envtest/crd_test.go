package envtest

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// eachSchema visits every schema of a generated CRD.
func eachSchema(w *world, resource string, visit func(path string, schema apiextensionsv1.JSONSchemaProps)) {
	var walk func(string, apiextensionsv1.JSONSchemaProps)
	walk = func(path string, schema apiextensionsv1.JSONSchemaProps) {
		visit(path, schema)
		for name, property := range schema.Properties {
			walk(path+"."+name, property)
		}
		if schema.Items != nil {
			walk(path+"[]", *schema.Items.Schema)
		}
		if schema.AdditionalProperties != nil {
			walk(path+"[]", *schema.AdditionalProperties.Schema)
		}
	}
	content, err := os.ReadFile(filepath.Join(w.cluster.Root, "config/crd/bases/mcpadmit.dev_"+resource+".yaml"))
	w.must(err)
	var crd apiextensionsv1.CustomResourceDefinition
	w.must(yaml.Unmarshal(content, &crd))
	walk("", *crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
}

func TestEveryFieldIsDocumentedAndBounded(t *testing.T) {
	check := func(path string, s apiextensionsv1.JSONSchemaProps) {
		isUpstream := strings.Contains(path, ".namespaceSelector.") || strings.Contains(path, ".callers[].") ||
			strings.HasSuffix(path, ".podSelector[]")
		if isUpstream || !strings.HasPrefix(path, ".spec") && !strings.HasPrefix(path, ".status") {
			return
		}
		unbounded := s.Type == "string" && s.MaxLength == nil && s.Enum == nil && s.Format != "date-time" ||
			s.Type == "array" && s.MaxItems == nil || s.AdditionalProperties != nil && s.MaxProperties == nil
		isPlainItem := s.Type == "string" && strings.HasSuffix(path, "[]") // the list has the description
		if unbounded || s.Description == "" && !isPlainItem {
			t.Errorf("%s is unbounded or has no description", path)
		}
	}
	w := emptyWorld(t)
	eachSchema(w, "mcpbackends", check)
	eachSchema(w, "mcppolicies", check)
}

func TestValidation(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	try := func(name, spec string) error {
		if !strings.HasPrefix(spec, "url:") {
			spec = "url: 'http://a', " + spec
		}
		return w.cluster.Client.Create(t.Context(), object(w.namespace, name, spec), client.DryRunAll)
	}
	const (
		ref    = "{name: s, key: k}"
		oauth2 = "oauth2: {tokenURL: 'https://t', clientID: c, clientSecret: " + ref + "}"

		callRule = "{name: r, expression: 'true'}"
	)
	header := func(name string) string { return "{name: " + name + ", valueFrom: " + ref + "}" }
	type pair struct{ good, bad, message string }
	cases := []pair{
		{"url: 'https://[::1]:8443/mcp?a=b'", "url: 'ftp://a'", "http:// or https://"},
		{"url: 'http://a'", "url: 'http:///mcp'", "with a host"},
		{"url: 'http://a/b'", "url: 'a.shop.svc/mcp'", "with a host"},
		{"url: 'http://a/@b'", "url: 'http://me:pw@a'", "user or password"},
		{"guard: {mode: External}", "guard: {mode: External, audit: true}", "takes no other field"},
		{"guard: {callers: [{podSelector: {}}]}", "guard: {callers: [{}]}", "set either ipBlock"},
		{"guard: {oauthPaths: [/a]}", "guard: {oauthPaths: ['/a,$(B)']}", "should match"},
		{"guard: {replicas: 1}", "guard: {replicas: 0}", "greater than or equal to 1"},
		{"guard: {callerHeader: X-User}", "guard: {callerHeader: AUTHORIZATION}", "since its value is logged"},
		{"guard: {callerHeader: X-Mcp-User}", "guard: {callerHeader: Mcp-Session-Id}", "since its value is logged"},
		{"guard: {}, calls: [" + callRule + "]", "calls: [" + callRule + "]", "only a guard enforces spec.calls"},
		{
			"guard: {}, calls: [{name: r, expression: 'true', action: Audit}]",
			"guard: {}, calls: [{name: r, expression: 'true', action: Warn}]", "Unsupported value",
		},
		{"guard: {mode: External}", "guard: {mode: External, callerHeader: X-User}", "takes no other field"},
		{"content: {exclude: ['prompt/a*', resources]}", "content: {exclude: [prompts]}", "or start with prompt/"},
		{"content: {unlisted: ['view/ui://a', 'skill/a:b']}", "content: {unlisted: ['ui://a']}", "view/ or skill/"},
		{"interval: 5s", "interval: 4999ms", "5s to 24h"},
		{"interval: 23h59m60s", "interval: 25h", "5s to 24h"},
		{"interval: 1.5m", "interval: 1d", "5s to 24h"},
		{"timeout: 1s", "timeout: -1s", "1s to 5m"},
		{"timeout: 5m", "timeout: 9999999999h", "1s to 5m"},
		{"staleAfter: 8760h", "staleAfter: 0s", "1s to 8760h"},
		{"probes: {interval: 720h}", "probes: {interval: 721h}", "5s to 720h"},
		{"tools: {exclude: []}", "tools: {include: []}", "at least 1"},
		{
			"rules: [{name: InvalidSchema, action: Ignore}]",
			"rules: [{name: InvalidSchema, action: Allow}]", "Unsupported value",
		},
		{"rules: []", "rules: [{name: NoSuchRule, action: Warn}]", "locked or unknown"},
		{
			"approval: {digests: {a: ['sha256:" + strings.Repeat("0", 64) + "']}}",
			"approval: {digests: {a: ['sha256:00']}}", "should match",
		},
		{
			"hiddenTools: {declared: [{name: a, inputSchema: {}}]}",
			"hiddenTools: {declared: [{name: a, inputSchema: {}}, {name: a, inputSchema: {}}]}", "Duplicate",
		},
		{"tls: {caBundle: {secret: " + ref + "}}", "tls: {caBundle: {}}", "exactly one of configMap and secret"},
		{
			"tls: {caBundle: {configMap: " + ref + "}}",
			"tls: {caBundle: {configMap: " + ref + ", secret: " + ref + "}}", "exactly one",
		},
		{"gateways: [{name: g, toolhive: {}}]", "gateways: [{name: g}]", "exactly one of toolhive and agentgateway"},
		{
			"gateways: [{name: g, toolhive: {}}, {name: g, namespace: b, toolhive: {}}, {name: g, " +
				"agentgateway: {backendName: b, target: t}}]",
			"gateways: [{name: g, namespace: b, toolhive: {}}, {name: g, namespace: b, toolhive: {}}]",
			"the same object",
		},
		{
			"verify: [{url: 'http://g'}, {url: 'http://h'}]",
			"verify: [{url: 'http://g'}, {url: 'http://g', toolPrefix: a_}]", "the same url",
		},
		{"verify: [{url: 'https://g'}]", "verify: [{url: 'https://me:pw@g'}]", "user or password"},
	}
	for _, place := range []string{
		"auth: {%s}", "hiddenTools: {referenceAuth: {%s}}", "verify: [{url: 'http://g', auth: {%s}}]",
	} {
		for _, c := range []pair{
			{oauth2, oauth2 + ", bearerToken: " + ref, "not both"},
			{oauth2, strings.Replace(oauth2, "https://t", "t", 1), "with a host"},
			{oauth2, strings.Replace(oauth2, "https://t", "https://u@t", 1), "user or password"},
			{
				"headers: [" + header("Authorization") + "]",
				"bearerToken: " + ref + ", headers: [" + header("AUTHORIZATION") + "]", "cannot be combined with",
			},
			{
				"headers: [" + header("A") + ", " + header("B") + "]",
				"headers: [" + header("A") + ", " + header("a") + "]", "same name",
			},
			{"headers: [" + header("X-Mcp-Key") + "]", "headers: [" + header("Mcp-Name") + "]", "cannot be set"},
		} {
			cases = append(cases, pair{fmt.Sprintf(place, c.good), fmt.Sprintf(place, c.bad), c.message})
		}
	}

	refusals := fmt.Sprint(try(strings.Repeat("a", 246), ""))
	w.must(try(strings.Repeat("a", 245), ""))
	for _, c := range cases {
		refusal := fmt.Sprint(try("b", c.bad))
		if err := try("b", c.good); err != nil || !strings.Contains(refusal, c.message) {
			t.Errorf("%+v: got %v and %s", c, err, refusal)
		}
		refusals += refusal
	}
	for _, r := range rule.All {
		if err := try("b", "rules: [{name: "+r.Name+", action: Warn}]"); (err != nil) != r.Locked {
			t.Errorf("%s: got %v", r.Name, err)
		}
	}
	expectEveryRuleBroken(w, "mcpbackends", refusals)
}

func expectEveryRuleBroken(w *world, resource, refusals string) {
	eachSchema(w, resource, func(path string, schema apiextensionsv1.JSONSchemaProps) {
		for _, validation := range schema.XValidations {
			if !strings.Contains(refusals, validation.Message) {
				w.Errorf("no case breaks the rule at %s: %s", path, validation.Message)
			}
		}
	})
}

func TestNewObject(t *testing.T) {
	t.Parallel()
	b := emptyWorld(t).backendAt("new", "http://a", "")
	current, want := b.read(), v1alpha1.MCPBackendSpec{URL: "http://a"}
	if want.Default(); !reflect.DeepEqual(current.Spec, want) {
		t.Errorf("the CRD's defaults give %+v, and the CLI's %+v", current.Spec, want)
	}
	b.must(equal("observedGeneration", current.Status.ObservedGeneration, -1))
	b.must(equal("kstatus", kstatusOf(current), kstatus.InProgressStatus))
	if _, err := b.cluster.Kubectl("wait", "--for=condition=Ready", "mcpbe/new", "-n", b.namespace,
		"--timeout=0"); err == nil {
		t.Error("an unchecked backend is Ready")
	}
}

func TestSamplesAreAccepted(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	_, err := w.cluster.Kubectl("create", "namespace", "shop")
	w.must(err)
	_, err = w.cluster.Kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "config/samples")
	w.must(err)
}
