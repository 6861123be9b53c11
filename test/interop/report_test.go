//go:build interop

package interop

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var (
	browser  = flag.String("chromium", "chromium", "the `program` of Chromium or Chrome")
	pictures = flag.String("pictures", "", "keep the report and its pictures in this `folder`")
)

const markup = `<img src="http://127.0.0.1:9/a" onerror="alert(1)"></td></table><script>alert(2)</script> [a](b)`

// toolsAbout returns those of a small server.
func toolsAbout(noun string, count int) (tools []string) {
	verbs := []string{"get", "list", "search", "count", "export", "create", "update", "archive", "refund", "delete"}
	for i, verb := range verbs[:count] {
		tools = append(
			tools,
			fmt.Sprintf(`{"name":"%[1]s_%[2]s","description":"Use this to %[1]s each %[2]s that matches. `+
				`It returns 50 at most.","annotations":{"readOnlyHint":%[3]t,"destructiveHint":%[4]t,"openWorldHint":false},`+
				`"inputSchema":{"type":"object","properties":{"id":{"type":"string"},"tenant":{"type":"string"}}}}`,
				verb, noun, i < 5, i > 6),
		)
	}
	return tools
}

// deployFleet gives the cluster 40 backends, of which a few have something to show.
func (u *upgrade) deployFleet() {
	manifests := "---\n{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPPolicy, metadata: {name: production}, spec: {" +
		"namespaceSelector: {}, validations: [{name: no-deleting, expression: \"!tool.name.startsWith('delete_')\"}], " +
		"exceptions: [{backend: shop/payments, waives: [no-deleting], reason: It deletes only drafts.}]}}\n"
	special := map[string]string{
		"order": "guard: {mode: External}, approval: {required: true}, " +
			"calls: [{name: own-tenant, tools: [update_*], expression: \"arguments.tenant == headers['x-tenant']\"}]",
		"query": "", "dataset": "",
	}
	sizes := map[string]int{"order": 7, "payment": 10, "cart": 10}
	servers := map[string]*mcptest.Server{}
	for namespace, nouns := range map[string]string{
		"shop":     "order payment cart product coupon review shipment invoice customer store",
		"data":     "query dataset dashboard metric notebook model schema job export table",
		"platform": "cluster build release secret alert incident runbook log trace flag",
		"support":  "ticket article macro survey chat call agent queue tag contact",
	} {
		u.kubectl("create", "namespace", namespace)
		for noun := range strings.FieldsSeq(nouns) {
			server := mcptest.Serve(
				mcptest.NewSDK(noun+"-mcp", toolsAbout(noun, cmp.Or(sizes[noun], len(noun)))...).Stateless(),
			)
			u.Cleanup(server.Stop)
			spec, isSpecial := special[noun]
			if !isSpecial {
				spec = "guard: {mode: External}"
			}
			servers[noun] = server
			manifests += fmt.Sprintf(
				"---\n{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPBackend, metadata: {namespace: %s, "+
					"name: %s}, spec: {url: %q, %s}}\n",
				namespace,
				strings.Replace(noun+"s", "ys", "ies", 1),
				server.Endpoint(),
				spec,
			)
		}
	}
	_, err := u.cluster.Apply(manifests)
	must(u.T, err)
	u.kubectl("wait", "--for=condition=Reachable", "-n", "shop", "mcpbe/orders", "--timeout=2m")
	u.run("approve", "-n", "shop", "orders", "--all")
	u.kubectl("wait", "--for=condition=Ready", "-n", "shop", "mcpbe/orders", "--timeout=2m")

	newer := toolsAbout("order", 8)
	newer[0] = strings.Replace(newer[0], "50 at most.", strings.ReplaceAll(markup, `"`, `\"`), 1)
	newer[1] = strings.Replace(newer[1], "50", "200", 1)
	newer[2] = strings.Replace(newer[2], `"readOnlyHint":true`, `"readOnlyHint":false`, 1)
	newer[7] = strings.Replace(newer[7], "50 at most.", strings.ReplaceAll(markup, `"`, `\"`), 1)
	servers["order"].Set(mcptest.NewSDK("order-mcp", newer...).Stateless())
	servers["runbook"].Set(mcptest.Status(503))
	u.kubectl("annotate", "-n", "shop", "mcpbe/orders", "mcpadmit.dev/requested-at=now")
	u.kubectl("annotate", "-n", "platform", "mcpbe/runbooks", "mcpadmit.dev/requested-at=now")
	must(u.T, cluster.Await(2*time.Minute, func() error {
		summary := u.run("why", "-A")
		if !strings.Contains(summary, "39 Ready") || !strings.Contains(summary, "1 excluded, 2 held") {
			return errors.New(summary)
		}
		return nil
	}))
}

// Not parallel, since a control plane would slow the tests that wait on paced probes.
func TestTheReportInABrowser(t *testing.T) {
	u := &upgrade{T: t, cluster: startOperator(t)}
	u.deployFleet()
	folder := cmp.Or(*pictures, t.TempDir())
	file, err := filepath.Abs(filepath.Join(folder, "report.html"))
	must(t, err)
	must(t, os.WriteFile(file, []byte(u.run("report", "-A")), 0o600))
	program, err := exec.LookPath(*browser)
	must(t, err)
	command := exec.CommandContext(t.Context(), "node", "typescript/dist/report.js", program, file, folder)
	command.Stderr = t.Output()
	output, err := command.Output()
	must(t, err)
	var seen struct {
		Requests, Problems []string
		SummaryBottom      float64
		Shown              map[string][]string
		Opened             string
		ForeignElements    int
	}
	must(t, json.Unmarshal(output, &seen))

	if !slices.Equal(seen.Requests, []string{"file://" + file}) || len(seen.Problems) > 0 {
		t.Errorf("the page requested %q, and logged %q", seen.Requests, seen.Problems)
	}
	if seen.SummaryBottom > 600 {
		t.Errorf("the summary ends at %v pixels", seen.SummaryBottom)
	}
	for filter, want := range map[string]string{
		"search": "[shop/payments refund_payment]", "nothing": "[]", "review": "[shop/orders]",
		"excluded": "[shop/carts delete_cart]", "exception": "[shop/payments delete_payment]",
	} {
		if got := fmt.Sprint(seen.Shown[filter]); got != want {
			t.Errorf("the filter %s shows %s, want %s", filter, got, want)
		}
	}
	if inData := seen.Shown["namespace"]; len(inData) != 10 || !strings.HasPrefix(inData[9], "data/") {
		t.Errorf("the namespace data has %q", inData)
	}
	// It stands in the review of one tool, and in the review and the description of another.
	if seen.ForeignElements > 0 || strings.Count(seen.Opened, "</td></table><script>alert(2)</script>") != 3 {
		t.Errorf("markup has made %d elements, and this text:\n%s", seen.ForeignElements, seen.Opened)
	}
	for _, want := range []string{
		"order-mcp 1.0.0", "production (Enforce)", "own-tenant", "1 added, 0 removed, 3 changed", "pinned", "admin, 20",
		"The tool is no longer read-only",
	} {
		if !strings.Contains(seen.Opened, want) {
			t.Errorf("%q is missing from:\n%s", want, seen.Opened)
		}
	}
}
