apiVersion: v2
name: mcpadmit-guard
description: A reverse proxy for one MCP server, which lets through only the tools that mcpadmit admits
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [mcp, admission, proxy]
