// A server that is its own OAuth provider, from the parts of version 1 of the TypeScript SDK.
import { DemoInMemoryAuthProvider } from "@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { getOAuthProtectedResourceMetadataUrl, mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import type { IncomingMessage, ServerResponse } from "node:http";

import type { Handler } from "./peer.js";

/** It takes its URLs from the Host header of its first request, and issues tokens for no other resource. */
export function withOAuth(handler: Handler): Handler {
  let app: Handler | undefined;
  return async (request, response) => {
    app ??= newApp(new URL(`http://${request.headers.host}/mcp`), handler);
    await app(request, response);
  };
}

function newApp(resourceServerUrl: URL, handler: Handler): Handler {
  const provider = new DemoInMemoryAuthProvider((resource) => resource?.href === resourceServerUrl.href);
  const app = createMcpExpressApp();
  app.set("trust proxy", "loopback");
  app.use(mcpAuthRouter({ provider, issuerUrl: new URL("/", resourceServerUrl), resourceServerUrl }));
  const resourceMetadataUrl = getOAuthProtectedResourceMetadataUrl(resourceServerUrl);
  app.all("/mcp", requireBearerAuth({ verifier: provider, resourceMetadataUrl }), (request: IncomingMessage, response: ServerResponse) =>
    handler(request, response),
  );
  return app;
}
