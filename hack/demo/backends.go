package main

import (
	"fmt"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// backend is a go-sdk server, and what its MCPBackend says beside the URL.
type backend struct {
	name, spec string
	sdk        *mcptest.SDK
	server     *mcptest.Server
}

func getOrder(description string) string {
	return fmt.Sprintf(
		`{"name":"get_order","description":%q,"annotations":{"readOnlyHint":true},"inputSchema":{"type":"object",`+
			`"required":["region","id"],"properties":{"region":{"type":"string","x-mcp-header":"Region"},`+
			`"id":{"type":"string"}}}}`, description)
}

// startBackends returns a healthy server first, then one for each of three failures seen in the field.
func startBackends() []*backend {
	orders := mcptest.NewSDK("orders", getOrder("Returns one order."),
		mcptest.ReadOnly(mcptest.Plain("list_regions", "Lists the regions.")))

	// An annotation that would become two headers in every gateway that republishes the tool.
	inventory := mcptest.NewSDK("inventory", mcptest.ReadOnly(mcptest.Annotated("check_stock")))
	inventory.ListAlso(mcptest.BadAnnotation("move_stock"))

	// A tool that is hidden from this caller, and so from the server's own header check.
	jobs := mcptest.NewSDK("jobs", mcptest.ReadOnly(mcptest.Optional("get_job")),
		mcptest.Plain("cancel_job", "Cancels a job."))
	jobs.DispatchUnlisted("purge_job")

	// A header on a tool that only MCP Apps views call, which cannot set headers.
	repos := mcptest.NewSDK("repos", mcptest.ReadOnly(mcptest.Annotated("search_code")),
		`{"name":"ui_get","annotations":{"readOnlyHint":true},"_meta":{"ui":{"visibility":["app"]}},`+
			`"inputSchema":{"type":"object","required":["owner"],`+
			`"properties":{"owner":{"type":"string","x-mcp-header":"owner"}}}}`)

	backends := []*backend{
		{name: "orders", sdk: orders},
		{name: "inventory", sdk: inventory},
		{
			name: "jobs", sdk: jobs, spec: "  hiddenTools:\n    declared:\n    - {name: purge_job, inputSchema: " +
				mcptest.JobSchema + "}\n",
		},
		{name: "repos", sdk: repos},
	}
	for _, b := range backends {
		b.server = mcptest.Serve(b.sdk.Stateless())
	}
	return backends
}

func (b *backend) manifest() string {
	return fmt.Sprintf(
		"---\napiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: %s}\nspec:\n  url: %s\n%s", b.name,
		b.server.Endpoint(), b.spec)
}
