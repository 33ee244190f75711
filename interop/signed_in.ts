// The official TypeScript client, with no registration and no token: `node signed_in.ts URL ERA`.
// It makes one call for each line on stdin, and prints its result. Before that it prints
// {"open": URL} each time that its user must visit a page.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import * as mcp from "@modelcontextprotocol/client";

const [url = "", era] = process.argv.slice(2);
const listener = createServer((_request, response) => response.end("Signed in.")).listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${(listener.address() as AddressInfo).port}/callback`;

function print(value: unknown): void {
  console.log(JSON.stringify(value));
}

const kept: {
  client?: mcp.StoredOAuthClientInformation;
  tokens?: mcp.StoredOAuthTokens;
  discovery?: mcp.OAuthDiscoveryState;
  verifier?: string;
} = {};
const authProvider: mcp.OAuthClientProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl] },
  state: () => randomUUID(),
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  codeVerifier: () => kept.verifier ?? "",
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  invalidateCredentials: () => void (kept.tokens = undefined),
  redirectToAuthorization: (page) => print({ open: page.href }),
};

async function callback(): Promise<URLSearchParams> {
  for (;;) {
    const [request] = await once(listener, "request");
    const answer = new URL(request.url, redirectUrl);
    if (answer.pathname === "/callback") return answer.searchParams;
  }
}

/** Each call has a connection of its own, so a server's restart ends no session. */
async function call(params: { name: string }): Promise<unknown> {
  const client = new mcp.Client(
    { name: "sluicegate-interop", version: "1.0.0" },
    {
      capabilities: { elicitation: { url: {} } },
      versionNegotiation: { mode: era === "modern" ? { pin: "2026-07-28" } : "legacy" },
    },
  );
  client.setRequestHandler("elicitation/create", (request) => {
    print({ open: "url" in request.params && request.params.url });
    return { action: "accept" };
  });
  const transport = new mcp.StreamableHTTPClientTransport(new URL(url), { authProvider });
  try {
    await client.connect(transport);
    return await client.callTool(params);
  } catch (error) {
    if (!(error instanceof mcp.UnauthorizedError)) return { error: String(error) };
    await transport.finishAuth(await callback());
    return await call(params);
  } finally {
    await client.close();
  }
}

for await (const line of createInterface({ input: process.stdin })) print(await call(JSON.parse(line)));
process.exit(0);
