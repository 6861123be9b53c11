package envtest

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const declaredPurge = "hiddenTools: {declared: [{name: purge, inputSchema: " + mcptest.JobSchema + "}]}"

func TestFromApplyToCatalog(t *testing.T) {
	w := newWorld(t)
	sdk := mcptest.NewSDK("orders", mcptest.Annotated("get"), mcptest.Plain("delete_all", ""),
		mcptest.Plain("odd name", ""))
	sdk.ListAlso(mcptest.BadAnnotation("move"))
	b := &backend{world: w, name: "orders", server: w.serve(sdk.Stateless())}
	w.apply(fmt.Sprintf("apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: orders}\n"+
		"spec: {url: %q, tools: {exclude: ['delete_*']}}", b.server.Endpoint()))
	w.kubectl("wait", "--for=condition=Ready", "mcpbe/orders", "--timeout="+patience.String())

	want := regexp.MustCompile(`^NAME +READY +ADMITTED +GUARDED +EXCLUDED +HELD +REASON +GUARD +EXPORTED ` +
		`+VERIFIED +GATED +AGE\norders +True +2 +0 +2 +0 +CatalogPublished +\w+\n$`)
	if table := w.kubectl("get", "mcpbe"); !want.MatchString(table) {
		t.Errorf("kubectl shows\n%s", table)
	}
	status := b.expect("Reachable=True/Listed", "ToolsValid=False/InvalidHeaderName",
		"HeadersEnforced=True/AllEnforced", "HiddenToolsGuarded=Unknown/NoHiddenToolsKnown")
	w.must(equal("counts", *status.Tools, v1alpha1.ToolCounts{Listed: 4, Admitted: 2, Excluded: 2, Warned: 1}))
	w.must(equal("server", fmt.Sprint(status.ProtocolVersion, *status.Server), "2026-07-28{orders 1.0.0}"))
	w.expectIn(fmt.Sprint(status.ExcludedTools), "[{move InvalidHeaderName  /inputSchema/properties/zone/x-mcp-header ",
		" Fix: ", "{delete_all FilteredByPolicy")
	w.expectIn(fmt.Sprint(status.Warnings), "[{ LegacyProtocolAccepted", "{odd name UnusualToolName")
	b.expectEvents("Warning ToolExcluded Tool move is excluded by InvalidHeaderName",
		"Normal ToolExcluded Tool delete_all")

	configMap := b.configMap()
	c, err := catalog.FromConfigMap(configMap.Data, configMap.BinaryData)
	w.must(err)
	get, _ := c.Tool("get")
	w.must(equal("catalog", fmt.Sprintln(configMap.Labels[catalog.Label], c.Index().Digest, get.Headers,
		c.Index().Excluded, status.LastProbeTime != nil),
		fmt.Sprintln("true", status.Catalog.Digest,
			"[{Region [region] string Enforced}] [{delete_all FilteredByPolicy} {move InvalidHeaderName}] true")))
	w.must(equal("handler runs", sdk.Runs.Load(), 0))
}

func TestConditions(t *testing.T) {
	w := newWorld(t)
	tools := []string{mcptest.Optional("job"), mcptest.Plain("ping", "")}
	hiding := mcptest.NewSDK("s", mcptest.Optional("purge"))
	hiding.Hide("purge")
	respond := func(contentType, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", contentType)
			fmt.Fprint(w, strings.ReplaceAll(body, "ID", string(mcptest.Peek(r).ID)))
		}
	}
	page := func(result string) http.Handler { return &mcptest.Mock{Page: func(*string) string { return result }} }
	endless := &mcptest.Mock{Page: func(cursor *string) string {
		if cursor != nil {
			return `{"tools":[],"nextCursor":"` + *cursor + `."}`
		}
		return `{"tools":[],"nextCursor":"."}`
	}}
	closed := w.serve(down)
	closed.Stop()

	type scenario struct {
		backend *backend
		want    []string
	}
	var scenarios []scenario
	add := func(handler http.Handler, spec string, want ...string) {
		scenarios = append(scenarios, scenario{w.backend(fmt.Sprint("b", len(scenarios)), handler, spec), want})
	}
	const ready = "Ready=True/CatalogPublished"
	add(page(`{"tools":null}`), "", ready, "ToolsValid=True/AllValid", "HeadersEnforced=True/NoHeadersDeclared")
	add(listing(mcptest.BadAnnotation("a")), "", "Ready=False/NoToolsAdmitted", "Stalled=True/NoToolsAdmitted")
	add(&mcptest.Mock{Tools: tools, SkipParamHeaders: true}, "", ready, "HeadersEnforced=False/HeaderNotEnforced")
	add(&mcptest.Mock{Tools: tools, SkipParamHeaders: true},
		"rules: [{name: HeaderNotEnforced, action: Ignore}]", ready+" Admitted 2", "HeadersEnforced=False")
	add(&mcptest.Mock{Tools: tools, AcceptOrphans: true}, "", ready, "HeadersEnforced=False/OrphanHeaderAccepted")
	add(mcptest.Divert(mcptest.CallsTo("job"), mcptest.Error(400, -32020, ""), listing(tools...)), "", ready,
		"HeadersEnforced=False/HonestHeaderRejected")
	add(&mcptest.Mock{Tools: tools, Lenient: true}, "", ready, "HeadersEnforced=Unknown/HeaderUnverified")
	add(mcptest.NewSDK("s", tools...).HTTPSSE(), "", ready, "HeadersEnforced=Unknown/HeaderUnverified", "Stateless")
	add(&mcptest.Mock{Tools: tools, AcceptRepeats: true}, "rules: [{name: RepeatedHeaderAccepted, action: Exclude}]",
		"Ready=False/NoToolsAdmitted")
	add(hiding.Stateless(), declaredPurge, ready, "HiddenToolsGuarded=True/AllEnforced")
	add(plain("a"), declaredPurge, ready, "HiddenToolsGuarded=False/HiddenToolUnchecked", "may be unprotected")
	add(plain("a"), declaredPurge+", probes: {enabled: false}", ready, "HiddenToolsGuarded=Unknown/HeaderUnverified")
	add(plain("a"), strings.Replace(declaredPurge, `"string"`, `"number"`, 1), ready,
		"HiddenToolsGuarded=Unknown/InvalidHeaderType")
	add(plain("a"), "hiddenTools: {referenceAuth: {bearerToken: {name: none, key: k}}}", ready,
		"HiddenToolsGuarded=Unknown/ReferenceAuthFailed")
	add(plain("a"), "auth: {bearerToken: {name: none, key: k}}", "Ready=False/SecretRefused",
		"Stalled=True/SecretRefused")
	add(plain("a"), "tls: {caBundle: {configMap: {name: none, key: k}}}", "Stalled=True/InvalidCredential")
	add(http.HandlerFunc(mcptest.Hang), "timeout: 1s", "Reachable=False/Timeout")
	for reason, handler := range map[string]http.Handler{
		"Unauthorized": mcptest.Status(401), "Forbidden": mcptest.Status(403), "NotFound": mcptest.Status(404),
		"HostNotAllowed": mcptest.Status(421),
		"RateLimited":    mcptest.Status(429), "ServerError": down,
		"Redirected": http.RedirectHandler(closed.URL, http.StatusTemporaryRedirect),
		"LoginPage":  respond("text/html", ""), "NotMCP": respond("text/plain", "ok"),
		"UnsupportedProtocol": mcptest.Error(400, -32022, ""),
		"NoToolsCapability":   respond("application/json", `{"id":ID,"result":{"supportedVersions":["2026-07-28"]}}`),
		"RequestRejected":     mcptest.Error(400, -32020, ""), "CursorLoop": page(`{"tools":[],"nextCursor":"a"}`),
		"TooManyPages":     endless,
		"TooManyTools":     page(`{"tools":[0` + strings.Repeat(",0", 5000) + `]}`),
		"ListingTooDeep":   page(strings.Repeat("[", 1001)),
		"ListingTooLarge":  page(strings.Repeat(" ", 33<<20)),
		"ConnectionFailed": http.HandlerFunc(mcptest.Abort),
	} {
		add(handler, "", "Ready=False/"+reason, "Reachable=False/"+reason, "Reconciling=True/Retrying",
			"ToolsValid=Unknown/Unreachable", "HeadersEnforced=Unknown/Unreachable",
			"HiddenToolsGuarded=Unknown/Unreachable")
	}
	scenarios = append(scenarios,
		scenario{w.backendOn("refused", closed, ""), []string{"Reachable=False/ConnectionRefused"}},
		scenario{
			w.backendAt("tls", strings.Replace(w.serve(down).URL, "http", "https", 1), ""),
			[]string{"Reachable=False/TLSFailed"},
		},
		scenario{
			w.backendAt("denied", "http://127.0.0.2:1", ""), []string{
				"Stalled=True/AddressDenied", "--allow-cidr " + w.namespace + "=127.0.0.2/32",
			},
		},
	)

	for _, s := range scenarios {
		if status := s.backend.expect(s.want...); status.LastSuccessTime == nil {
			s.backend.expectAdmitted("")
		}
		s.backend.delete()
	}
}

func TestStatusIsBounded(t *testing.T) {
	w := newWorld(t)
	mock := listing(mcptest.BadAnnotation("z_fault"), mcptest.Plain("z_last", ""), `{"description":"no name"}`,
		`{"name":"`+strings.Repeat(`\u001b世`, 5000)+`","inputSchema":{"type":"object","properties":{"`+
			strings.Repeat(`\u0000`, 5000)+`":{"type":1}}}}`)
	for i := range 150 {
		mock.Tools = append(mock.Tools, mcptest.Plain(fmt.Sprint("filtered_", i), ""),
			mcptest.Plain(fmt.Sprint("warned ", i), ""))
	}
	b := w.backend("many", mock, "tools: {exclude: ['filtered_*', z_last]}")
	status := b.expectReady()
	w.must(equal("lists",
		fmt.Sprint(status.Tools.Excluded, len(status.Warnings), len(status.RecentChanges)), "154 100 20"))
	w.must(equal("the last fault", status.ExcludedTools[2].Name, "z_fault"))
	for _, entry := range status.ExcludedTools {
		if len(entry.Message) > 512 || strings.ContainsAny(entry.Name+entry.Pointer+entry.Message, "\x00\x1b") {
			t.Errorf("unsafe entry %q", entry)
		}
	}
	b.expectEvents("134 more changes")
	w.expectIn(w.kubectl("mcpadmit", "why", "many", "z_last"), "z_last is excluded, since 20",
		"FilteredByPolicy at /name", "Fix: ")
}

func TestSecretThatCannotBeRead(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", w.namespace, cluster.AllowLoopback,
		"--set=crds.enabled=false,watchNamespaces={"+w.namespace+"}")
	w.must(err)
	role := &rbacv1.Role{}
	w.must(w.get("mcpadmit-manager", role))
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "secrets")
	})
	w.must(w.cluster.Client.Update(t.Context(), role))
	w.start()
	w.backend("b", plain("a"), "auth: {bearerToken: {name: s, key: k}}").
		expect("Reachable=False/LookupFailed", "Reconciling=True/Retrying")
}
