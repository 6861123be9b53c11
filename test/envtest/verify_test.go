package envtest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestVerifyTellsAGuardedWayFromAnOpenOne(t *testing.T) {
	w := newWorld(t)
	tools := []string{mcptest.Plain("get", ""), mcptest.Plain("drop", "")}
	b := w.backend("b", mcptest.NewSDK("s", tools...).Stateless(), "interval: 5s")
	guard := b.guard()
	b.edit(fmt.Sprintf("verify: [{url: %q}]", guard.URL))
	b.expect("GatewayVerified=Unknown/NothingExcluded")
	b.edit("tools: {exclude: [drop]}")
	b.expect("GatewayVerified=True/Verified")
	w.expectIn(w.kubectl("mcpadmit", "why", "b", "drop"), "Gateway "+guard.URL+" does not serve it.")

	open := w.serve(mcptest.NewSDK("gateway", mcptest.Plain("b_get", ""), mcptest.Plain("b_drop", ""),
		mcptest.Plain("other_drop", "")).Stateful())
	openURL := open.Endpoint().String()
	b.edit(fmt.Sprintf("verify: [{url: %q}, {url: '%s?key=s3cret', toolPrefix: b_}]", guard.URL, openURL))
	status := b.expect("GatewayVerified=False/ExcludedToolServed Gateway "+openURL+
		": The gateway serves tools that are not admitted: drop.", "Ready=True")
	w.must(equal("the guard's reason", status.Verify[0].Reason, v1alpha1.ReasonVerified))
	b.expectEvents("ExcludedToolServed")
	w.expectIn(w.kubectl("mcpadmit", "why", "b"), "Gateway "+openURL+" (ExcludedToolServed)",
		"Served, and not admitted: drop")
	w.expectIn(w.kubectl("mcpadmit", "why", "b", "drop"), "Gateway "+openURL+" serves it, although it is not admitted.")
	fleet := w.kubectl("mcpadmit", "why")
	w.expectIn(fleet, "Gateways that are not verified", openURL)
	w.must(equal("the fleet view shows the guard or the key", strings.Contains(fleet, guard.URL) ||
		strings.Contains(fleet, "s3cret"), false))
	var parsed struct {
		Backends []struct{ Verify []v1alpha1.VerificationStatus }
	}
	w.must(json.Unmarshal([]byte(w.kubectl("mcpadmit", "why", "-o", "json")), &parsed))
	w.must(equal("excluded tools in the JSON", parsed.Backends[0].Verify[1].Served.Excluded, 1))

	w.restart()
	b.recheck()
	b.expect("GatewayVerified=False/ExcludedToolServed")
	open.Set(mcptest.NewSDK("gateway", mcptest.Plain("other_get", "")).Stateful())
	b.expect("GatewayVerified=False/AdmittedToolMissing", "Check toolPrefix")
	w.must(equal("calls to the gateway", len(open.Requests("tools/call")), 0))

	b.edit("verify: null")
	status = b.expect("Ready=True")
	w.must(equal("something is left", len(status.Verify) > 0 ||
		strings.Contains(describeConditions(status), "GatewayVerified"), false))
}

func TestAGatewayGetsOnlyItsOwnCredential(t *testing.T) {
	w := newWorld(t)
	server := w.serve(plain("get", "drop"))
	gateway := w.serve(requiring("Authorization", "Bearer gateway", plain("get"), unauthorized))
	w.secret("server", server.URL, map[string]string{"token": "server"})
	w.secret("gateway", gateway.URL, map[string]string{"token": "gateway"})
	verifyWith := func(auth string) string { return fmt.Sprintf("verify: [{url: %q, %s}]", gateway.Endpoint(), auth) }

	b := w.backendOn("b", server,
		"tools: {exclude: [drop]}, auth: {bearerToken: {name: server, key: token}}, "+verifyWith(""))
	b.expect("GatewayVerified=Unknown/Unauthorized", "the auth of its entry in spec.verify", "Ready=True")
	b.edit(verifyWith("auth: {bearerToken: {name: server, key: token}}"))
	b.expect("GatewayVerified=Unknown/SecretRefused", "Ready=True")
	for _, request := range gateway.Requests("") {
		w.must(equal("the credential", request.Header.Get("Authorization"), ""))
	}
	b.edit(verifyWith("auth: {bearerToken: {name: gateway, key: token}}"))
	b.expect("GatewayVerified=True/Verified")
}

func TestBackendsShareTheListingOfAGatewayAndOwnOnlyTheirTools(t *testing.T) {
	w := newWorld(t)
	const backends = 20
	tools := []string{mcptest.Plain("shop_get", ""), mcptest.Plain("shop_admin_drop", "Drops a user.")}
	gateway := w.serve(listing(tools...))
	verify := func(prefix string) string {
		return fmt.Sprintf("verify: [{url: %q, toolPrefix: %s}]", gateway.Endpoint(), prefix)
	}
	w.backend("admin", listing(mcptest.Plain("drop", "Drops a user.")), verify("shop_admin_")).
		expect("GatewayVerified=Unknown/NothingExcluded")
	shop := w.serve(plain("get", "admin_drop"))
	var all []*backend
	for i := range backends {
		all = append(all, w.backendOn(fmt.Sprint("shop-", i), shop, "tools: {exclude: [admin_drop]}, "+verify("shop_")))
	}
	for _, b := range all {
		b.expect("GatewayVerified=True/Verified")
	}
	w.must(equal("each backend has listed the gateway", gateway.Listings() >= backends, false))
}
