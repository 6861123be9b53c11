package envtest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// columns makes a table's text independent of its widths.
func columns(text string) string { return regexp.MustCompile(" +").ReplaceAllString(text, " ") }

// viewer returns the flag to act as a user who may read these resources in this namespace alone.
func (w *world) viewer(verbs, resources string) string {
	user := w.namespace + "-viewer"
	name := strings.ReplaceAll(resources, ",", "-")
	w.kubectl("create", "role", name, "--verb="+verbs, "--resource="+resources)
	w.kubectl("create", "rolebinding", name, "--role="+name, "--user="+user)
	return "--as=" + user
}

// awaitOutput runs the plugin until it prints the texts, since new rights take a moment.
// It returns the last output and error.
func (w *world) awaitOutput(args []string, texts ...string) (output string, err error) {
	w.Helper()
	w.await(func() error {
		output, err = w.cluster.Kubectl(
			append([]string{"mcpadmit", args[0], "--namespace", w.namespace}, args[1:]...)...)
		return contains(columns(output), texts...)
	})
	return output, err
}

func TestWhyShowsTheFleet(t *testing.T) {
	t.Parallel()
	shop := emptyWorld(t)
	jobs := *shop
	jobs.namespace = shop.newNamespace()
	shop.start("--watch-namespaces="+jobs.namespace, "--allow-export="+jobs.namespace+"="+shop.namespace)
	export := "gateways: [{name: g, namespace: " + shop.namespace + ", toolhive: {}}]"

	orders := shop.backend("orders", listing(mcptest.Plain("search", ""), mcptest.BadAnnotation("move")), export)
	orders.expect("Ready=True", "Exported=True")
	queue := jobs.backend("queue", plain("search", "move"), export)
	queue.expect("Ready=True", "Exported=False")
	held := jobs.backend("held", plain("search"), "approval: {required: true}")
	held.expectAdmitted("")
	broken := jobs.backend("broken", down, "")
	broken.expect("Ready=False")
	shop.backend("unlabelled", plain("search"), "").expectReady()
	for _, b := range []*backend{orders, queue, held, broken} {
		b.patch("{metadata: {labels: {fleet: " + shop.namespace + "}}}")
	}
	all := []string{"why", "-A", "-l", "fleet=" + shop.namespace}
	conflict := fmt.Sprintf(
		`The object belongs to the MCPBackend "%s/orders", so it is left alone. Choose another name, such as %s.g.`,
		shop.namespace, jobs.namespace)

	text, err := shop.awaitOutput(all, "4 backends in the cluster", "Tools: 3 admitted, 1 excluded, 1 held, 0 gated",
		jobs.namespace+"/broken False ", shop.namespace+"/orders move excluded InvalidHeaderName - 20",
		jobs.namespace+"/held search held NotApproved",
		jobs.namespace+"/queue MCPToolConfig "+shop.namespace+"/g ExportConflict "+conflict, "TOOL BACKENDS\nsearch ")
	shop.must(err)
	t.Log(text)
	shop.expectIn(columns(jobs.kubectl("get", "mcpbe", "queue", "-o", "wide")), "REASON GUARD EXPORTED",
		"CatalogPublished False", "ExportConflict")
	shop.expectIn(jobs.kubectl("mcpadmit", "why", "queue", "search"),
		"does not follow the catalog (ExportConflict): "+conflict, "search is admitted")

	var parsed struct {
		Backends []struct {
			Name  string
			Tools []struct{ Name, Verdict string }
		}
		SharedNames []struct {
			Name     string
			Backends []string
		}
	}
	shop.must(json.Unmarshal(
		[]byte(shop.kubectl("mcpadmit", "why", "-A", "-l", "fleet="+shop.namespace, "-o", "json")), &parsed))
	shop.expectIn(fmt.Sprint(parsed.Backends),
		"{broken []} {held [{search held}]} {queue [{move admitted} {search admitted}]}",
		"{orders [{move excluded} {search admitted}]}")
	shop.must(equal("shared names", len(parsed.SharedNames), 1))
	shop.must(equal("backends that admit search", len(parsed.SharedNames[0].Backends), 2))
	shop.must(json.Unmarshal([]byte(shop.kubectl("mcpadmit", "why", "orders", "move", "-o", "json")), &parsed))
	shop.must(equal("one tool", fmt.Sprint(parsed), "{[{orders [{move excluded}]}] []}"))

	// A user of one namespace, who may not even list its ConfigMaps.
	shop.viewer("get,list", "mcpbackends")
	as := shop.viewer("get", "configmaps")
	_, err = shop.awaitOutput([]string{"why", as},
		"2 backends in namespace "+shop.namespace+", 2 Ready. Tools: 2 admitted, 1 excluded")
	shop.must(err)
	_, err = shop.awaitOutput(append(all, as), "use -n in place of -A")
	shop.expectIn(fmt.Sprint(err), "exit status 2")

	shop.kubectl("create", "clusterrolebinding", shop.namespace+"-viewer",
		"--clusterrole=mcpadmit-view", "--user="+shop.namespace+"-viewer")
	_, err = shop.awaitOutput(append(all, as), "orders move excluded", "ExportConflict",
		"The tools of 3 backends are missing", jobs.namespace+"/queue could not be read")
	shop.expectIn(fmt.Sprint(err), "exit status 2")
}

func TestFleetFlagsRefuseBadInput(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	for args, want := range map[string]string{
		"why b -A": "cannot be combined", "why b -l a=b": "cannot be combined", "why -o yaml": "use one of text, json",
		"why -l a=(": "is not valid", "discover -o wide": "is unknown",
	} {
		_, err := w.cluster.Kubectl(strings.Fields("mcpadmit " + args)...)
		w.expectIn(fmt.Sprint(err), "exit status 2", want)
	}
	w.expectIn(w.kubectl("mcpadmit", "why"), "There is no MCPBackend in namespace "+w.namespace)
	w.expectIn(w.kubectl("mcpadmit", "why", "-o", "json"), `"backends": []`)
}
