// A server on the official TypeScript SDK: `node server.ts v1|v2 stdio|http`.
// Over HTTP it serves `/mcp`, and version 1 also serves the older transport at `/sse`.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as OlderServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import {
  acceptedContent,
  createMcpHandler,
  inputRequired,
  McpServer,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const [sdk, transport] = process.argv.slice(2);
const info = { name: "typescript", version: "1" };
const question = {
  message: "Who?",
  requestedSchema: { type: "object" as const, properties: { name: { type: "string" as const } } },
};

function result(text: unknown): { content: { type: "text"; text: string }[] } {
  return { content: [{ type: "text", text: String(text) }] };
}

function progress(progressToken: string | number = 0) {
  return { method: "notifications/progress" as const, params: { progressToken, progress: 1 } };
}

function newer(): McpServer {
  const server = new McpServer(info);
  server.registerTool("echo", { inputSchema: z.object({ text: z.string() }) }, async (args, ctx) => {
    await ctx.mcpReq.notify(progress(ctx.mcpReq._meta?.progressToken));
    return result(args.text);
  });
  server.registerTool("greet", { inputSchema: z.object({}) }, (_args, ctx) => {
    const answer = acceptedContent(ctx.mcpReq.inputResponses, "who");
    if (answer) return result(answer.name);
    return inputRequired({ inputRequests: { who: inputRequired.elicit(question) } });
  });
  return server;
}

function older(): OlderServer {
  const server = new OlderServer(info);
  server.registerTool("echo", { inputSchema: { text: z.string() } }, async (args, extra) => {
    await extra.sendNotification(progress(extra._meta?.progressToken));
    return result(args.text);
  });
  // This names no request, so over HTTP it goes on the GET stream.
  server.registerTool("greet", {}, async () => {
    return result((await server.server.elicitInput(question)).content?.name);
  });
  return server;
}

const sessions = new Map<string, StreamableHTTPServerTransport>();
const streams = new Map<string, SSEServerTransport>();

async function serveOlder(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const url = new URL(request.url ?? "/", "http://127.0.0.1");
  if (url.pathname === "/mcp") {
    let session = sessions.get(String(request.headers["mcp-session-id"]));
    if (!session) {
      const id = randomUUID();
      session = new StreamableHTTPServerTransport({ sessionIdGenerator: () => id });
      sessions.set(id, session);
      await older().connect(session);
    }
    return session.handleRequest(request, response);
  }
  if (url.pathname === "/sse" && request.method === "GET") {
    const stream = new SSEServerTransport("/messages", response);
    streams.set(stream.sessionId, stream);
    return older().connect(stream);
  }
  const stream = streams.get(url.searchParams.get("sessionId") ?? "");
  if (stream) return stream.handlePostMessage(request, response);
  response.writeHead(404).end();
}

if (transport === "http") {
  const handler = sdk === "v1" ? serveOlder : toNodeHandler(createMcpHandler(newer));
  const listener = createServer(handler).listen(0, "127.0.0.1");
  await once(listener, "listening");
  console.error(`it is serving MCP at http://127.0.0.1:${(listener.address() as AddressInfo).port}`);
} else if (sdk === "v1") {
  await older().connect(new StdioServerTransport());
} else {
  serveStdio(newer);
}
