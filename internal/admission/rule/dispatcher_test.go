package rule

import (
	"fmt"
	"slices"
	"testing"
)

func TestDispatcherToolPointsAtAPropertyOnlyIfNoOtherMayNameTheTool(t *testing.T) {
	for properties, want := range map[string]string{
		`"name":{},"tool_name":{}`:            "/inputSchema/properties/tool_name",
		`"name":{},"tool":{"type":"boolean"}`: "/inputSchema/properties/name",
		`"id":{},"name":{}`:                   "/inputSchema",
	} {
		tool, _ := Inspect(fmt.Appendf(nil,
			`{"name":"call_tool","inputSchema":{"type":"object","properties":{"args":{},%s}}}`, properties), nil)
		i := slices.IndexFunc(tool.Findings, func(f Finding) bool { return f.Rule == DispatcherTool.Name })
		if i < 0 || tool.Findings[i].Pointer != want {
			t.Errorf("%s: got %v, want a finding at %s", properties, tool.Findings, want)
		}
	}
}

func TestDispatcherTool(t *testing.T) {
	for _, c := range []struct {
		name, description, properties string
		isDispatcher                  bool
	}{
		{"call_tool", "", `"tool_name":{},"parameters":{}`, true},
		{"run", "", `"toolSlug":{},"tool_args":{}`, true},
		{"mcp-exec", "Execute a tool that exists in the session.", `"name":{},"arguments":{}`, true},
		{"invoke", "", `"name":{"description":"Name of the tool."},"args":{}`, true},
		{"executeTool", "", `"id":{},"input":{}`, true},
		{"storage", "A hierarchical command router.", `"command":{},"parameters":{}`, true},
		{"batch", "", `"calls":{"type":"array","items":{"properties":{"tool":{},"args":{}}}}`, true},
		{"invoke", "Invokes one of the server's tools.", `"name":{},"args":{}`, true},
		{"invoke_api_endpoint", "Use the `list_api_endpoints` tool first.", `"endpoint_name":{},"args":{}`, true},
		{"execute", "Runs one of the tools.", `"operationId":{},"params":{}`, true},
		{"invoke_endpoint", "Gets a prediction from a model.", `"endpoint_name":{},"payload":{}`, false},
		{"start_workflow", "Use the list_workflows tool for IDs.", `"id":{},"inputs":{}`, false},
		{"start_job", "", `"id":{"description":"An ID from the list_jobs tool."},"params":{}`, false},
		{"list_alerts", "", `"tool_name":{},"state":{}`, false},
		{"run_command", "Use this tool to run a program.", `"command":{},"args":{}`, false},
		{"invoke_function", "Call the list_functions tool first.", `"name":{"description":"The function."},"payload":{}`, false},
		{"query", "Runs a query with the toolkit.", `"name":{},"params":{}`, false},
	} {
		tool, _ := Inspect(
			fmt.Appendf(nil, `{"name":%q,"description":%q,"inputSchema":{"type":"object","properties":{%s}}}`,
				c.name, c.description, c.properties),
			nil,
		)
		if tool.Has(DispatcherTool) != c.isDispatcher {
			t.Errorf("%s: %v", c.name, tool.Findings)
		}
	}
}
