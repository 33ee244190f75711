// A real OAuth issuer on loopback: `node issuer.ts PORT` (0 for any). Runs until stdin closes.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { jwtVerify, SignJWT } from "jose";
import Provider, { errors, type TokenEndpointGrantContext } from "oidc-provider";

const SCOPES = ["read", "write", "admin", "brief"];
const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const JWT = "urn:ietf:params:oauth:token-type:jwt";

/** RFC 8693, section 2.1. Only the two targets may be repeated. */
interface Exchange {
  subject_token?: string;
  subject_token_type?: string;
  requested_token_type?: string;
  actor_token?: string;
  actor_token_type?: string;
  audience?: string | string[];
  resource?: string | string[];
  scope?: string;
}

function words(scope: unknown): string[] {
  return typeof scope === "string" ? scope.split(" ") : [];
}

function lifetime(scope: string | undefined): number {
  return words(scope).includes("brief") ? 1 : 300;
}

// The issuer's name holds the port, so the socket comes first.
const server = createServer().listen(Number(process.argv[2] ?? 0), "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

// A new key under a new id makes every restart a key rotation.
const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const kid = randomUUID();

const machine = { redirect_uris: [], response_types: [] };
const provider = new Provider(issuer, {
  clients: [
    {
      ...machine,
      client_id: "agent",
      client_secret: "agent-secret",
      grant_types: ["client_credentials"],
      scope: SCOPES.join(" "),
    },
    { ...machine, client_id: "server", client_secret: "server-secret", grant_types: [EXCHANGE] },
  ],
  scopes: [...SCOPES, "offline_access"],
  findAccount: (_ctx, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid, alg: "RS256", use: "sig" }] },
  ttl: {
    AccessToken: (_ctx, token) => lifetime(token.scope),
    ClientCredentials: (_ctx, token) => lifetime(token.scope),
    Grant: 300,
    Interaction: 300,
    RefreshToken: 300,
    Session: 300,
  },
  // The default would let introspection call an expired token active for a while.
  clockTolerance: 0,
  fetch: () => {
    throw new Error("this issuer never fetches");
  },
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    revocation: {
      enabled: true,
      allowedPolicy: (_ctx, client, token) => token.clientId === client.clientId,
    },
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: (_ctx, client) => client.clientId === "server" },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_ctx, resource) => ({
        audience: resource,
        scope: SCOPES.join(" "),
        accessTokenFormat: new URL(resource).pathname.endsWith("/opaque") ? "opaque" : "jwt",
      }),
    },
  },
});

function tokenType(name: string, value: string | undefined): string {
  if (value === ACCESS_TOKEN || value === JWT) return value;
  throw new errors.InvalidRequest(`${name} must be ${ACCESS_TOKEN} or ${JWT}`);
}

function targets(request: Exchange): string[] {
  const resources = [request.resource ?? []].flat();
  if (resources.some((resource) => !URL.canParse(resource) || resource.includes("#"))) {
    throw new errors.InvalidTarget("resource must be an absolute URI without a fragment");
  }
  const all = new Set([request.audience ?? [], resources].flat());
  if (all.size === 0) throw new errors.InvalidRequest("audience or resource is required");
  return [...all];
}

async function exchange(ctx: TokenEndpointGrantContext<Exchange>): Promise<void> {
  const request: Exchange = ctx.oidc.params;
  if (!request.subject_token) throw new errors.InvalidRequest("subject_token is required");
  tokenType("subject_token_type", request.subject_token_type);
  const issued = tokenType("requested_token_type", request.requested_token_type ?? ACCESS_TOKEN);
  if (request.actor_token || request.actor_token_type) {
    throw new errors.InvalidRequest("actor tokens are not supported");
  }
  const audiences = targets(request);

  // Section 2.2.2 asks for invalid_request here, not invalid_grant.
  const { payload } = await jwtVerify(request.subject_token, publicKey, { issuer }).catch(() => {
    throw new errors.InvalidRequest("subject_token is not a valid token of this issuer");
  });
  const held = words(payload.scope);
  const scope = request.scope ?? (held.join(" ") || undefined);
  // Anyone may ask for `brief`: it grants nothing.
  const excess = words(scope).find((word) => word !== "brief" && !held.includes(word));
  if (excess) throw new errors.InvalidScope("scope exceeds that of subject_token", excess);

  const seconds = lifetime(scope);
  const now = Math.floor(Date.now() / 1000);
  const token = await new SignJWT({
    iss: issuer,
    sub: payload.sub,
    aud: audiences.length === 1 ? audiences[0] : audiences,
    client_id: ctx.oidc.client.clientId,
    scope,
    jti: randomUUID(),
    iat: now,
    exp: now + seconds,
  })
    .setProtectedHeader({ alg: "RS256", typ: "at+jwt", kid })
    .sign(privateKey);
  ctx.body = {
    access_token: token,
    issued_token_type: issued,
    token_type: "Bearer",
    expires_in: seconds,
    scope,
  };
}

const repeatable = ["audience", "resource"];
const single = [
  "subject_token",
  "subject_token_type",
  "requested_token_type",
  "actor_token",
  "actor_token_type",
  "scope",
];
provider.registerGrantType(EXCHANGE, exchange, [...single, ...repeatable], repeatable);

/** Stands in for the sign-in and consent pages: "ada" signs in, and grants what was asked for. */
async function approve(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "ada", clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  grant.addResourceScope(String(params.resource), String(params.scope));
  const result = { login: { accountId: "ada" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const callback = provider.callback();
server.on("request", (request, response) => {
  const isPage = request.url?.startsWith("/interaction/");
  void (isPage ? approve(request, response) : callback(request, response));
});
process.stdin.on("end", () => process.exit(0)).resume();
console.error(`issuer is at ${issuer}`);
