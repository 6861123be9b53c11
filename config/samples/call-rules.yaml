# Rules on the arguments of calls. To test them, run in this folder:
#   mcpadmit check -f call-rules.yaml call-rules-test/tools.json --calls call-rules-test/calls.jsonl
apiVersion: mcpadmit.dev/v1alpha1
kind: MCPBackend
metadata:
  name: workspace
  namespace: shop
spec:
  url: http://workspace.shop.svc:8080/mcp
  guard: {}
  calls:
  - name: shared-folder
    tools: [read_file, write_file]
    expression: isUnder(arguments.path, "/data/shared")
    message: Use an absolute path under /data/shared.
  - name: known-hosts
    tools: [fetch]
    expression: >-
      url(arguments.url).getScheme() == "https" &&
      url(arguments.url).getHostname() in ["docs.example.com", "api.example.com"]
    message: Only https://docs.example.com and https://api.example.com may be fetched.
  - name: no-writes
    tools: ["aggregate*"]
    expression: '!arguments.pipeline.exists(stage, "$out" in stage || "$merge" in stage)'
    message: A pipeline may not write.
  # The gateway must set this header, and remove any that a caller sends.
  - name: own-tenant
    tools: [list_invoices]
    expression: arguments.tenant == headers["x-tenant-id"]
    message: The argument tenant must be your own tenant.
  - name: harmless-dispatch
    tools: [call_tool]
    expression: arguments.tool_name in ["search", "list_projects"]
    message: Call other tools directly.
