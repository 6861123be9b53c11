apiVersion: v2
name: mcpadmit
description: Admission control for MCP tools
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [mcp, admission, operator]
