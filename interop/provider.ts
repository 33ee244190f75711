// A company's OpenID provider on loopback, with registration off: `node provider.ts REDIRECT_URI`.
// Its one client is "sluicegate", with the secret "provider-secret". Anyone signs in by name alone,
// and is in the group "staff"; "one" is also in "sre".
//
// It prints {"issuer": URL}, and runs until stdin closes. It takes these lines there:
//   {"remove": NAME}   forgets that user
//   {"hang": true}     never answers the next token request, and prints {"hanging": true} when it comes

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import Provider from "oidc-provider";

const LOGIN = `<!doctype html><title>Provider</title>
<form><label>Name <input name="user"></label><button>Sign in</button></form>`;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
// To a browser this is another site than 127.0.0.1, as a real provider would be.
const issuer = `http://localhost:${(server.address() as AddressInfo).port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const removed = new Set<string>();
let hangs = false;

function claims(sub: string): { sub: string; [name: string]: unknown } {
  const groups = sub === "one" ? ["staff", "sre"] : ["staff"];
  return { sub, email: `${sub}@example.test`, email_verified: true, groups, roles: groups };
}

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "sluicegate",
      client_secret: "provider-secret",
      redirect_uris: process.argv.slice(2),
      grant_types: ["authorization_code", "refresh_token"],
    },
  ],
  claims: { email: ["email", "email_verified"], groups: ["groups", "roles"] },
  findAccount: (_ctx, accountId) =>
    removed.has(accountId) ? undefined : { accountId, claims: () => claims(accountId) },
  jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), alg: "RS256", use: "sig" }] },
  rotateRefreshToken: true,
  ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
  features: { devInteractions: { enabled: false }, registration: { enabled: false } },
  fetch: () => {
    throw new Error("this provider never fetches");
  },
});

/** Asks who the user is, unless it knows, and never asks for consent. */
async function interact(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { params, prompt, session } = await provider.interactionDetails(request, response);
  const typed = new URL(request.url ?? "", issuer).searchParams.get("user");
  const accountId = prompt.name === "login" ? typed : session?.accountId;
  if (!accountId) {
    response.setHeader("content-type", "text/html").end(LOGIN);
    return;
  }
  const grant = new provider.Grant({ accountId, clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const callback = provider.callback();
server.on("request", (request, response) => {
  if (hangs && request.url === "/token") {
    hangs = false;
    console.log(JSON.stringify({ hanging: true }));
    return;
  }
  const isPage = request.url?.startsWith("/interaction/");
  void (isPage ? interact(request, response) : callback(request, response));
});
console.log(JSON.stringify({ issuer }));

for await (const line of createInterface({ input: process.stdin })) {
  const order: { remove?: string; hang?: boolean } = JSON.parse(line);
  if (order.remove) removed.add(order.remove);
  hangs = order.hang ?? false;
  console.log("{}");
}
process.exit(0);
