import { createRequire } from "node:module";
import { dirname } from "node:path";
import type { FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { ReachError } from "../../../../protocol/errors.js";
import { isSignInCode } from "../../../../protocol/sign-in.js";
import type { RouteModule } from "../api.js";
import { bodyOf } from "../request.js";

const signInSchema = z.strictObject({ code: z.string() });

/** Nothing runs or loads but the console's own files, and no string can become markup. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join("; ");

const HEADERS = {
  "content-security-policy": POLICY,
  "cross-origin-opener-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

function consoleFolder(): string {
  try {
    return dirname(createRequire(import.meta.url).resolve("#console"));
  } catch (cause) {
    throw new ReachError("SETUP", "The console is not built. Run `npm run build:console`.", { cause });
  }
}

async function sendFile(request: FastifyRequest, reply: FastifyReply, file: string): Promise<FastifyReply> {
  const { default: send } = await import("@fastify/send");
  const options = { root: consoleFolder(), etag: false, lastModified: false, cacheControl: false };
  const { type, statusCode, headers, stream } = await send(request.raw, encodeURI(file), options);
  if (type !== "file") throw new ReachError("NOT_FOUND", `The console has no file ${file}. Reload the page.`);
  // An asset's name holds a hash of its content.
  const caching = file.startsWith("assets/") ? "max-age=31536000, immutable" : "no-cache";
  return reply
    .code(statusCode)
    .headers({ ...headers, ...HEADERS, "cache-control": caching })
    .send(stream);
}

/** The files need no token: they are the same for every mesh, and the page sends the token with each API request. */
export const consoleRoutes: RouteModule = (app, api) => {
  const serve = (url: string, fileOf: (name?: string) => string) =>
    app.get<{ Params: { name?: string } }>(url, { config: { public: true } }, (request, reply) => {
      if (!api.manifest) return sendFile(request, reply, fileOf(request.params.name));
      throw new ReachError("NOT_FOUND", "This is an agent's sidecar. A gateway serves the console.");
    });
  serve("/", () => "index.html");
  serve("/logo.svg", () => "logo.svg");
  serve("/assets/:name", (name) => `assets/${name}`);

  const doc = { summary: "Trade the code of a sign-in link for the token", body: signInSchema };
  app.post("/v1/sign-in", { config: { public: true, doc }, bodyLimit: 1024 }, async (request, reply) => {
    const { code } = bodyOf(request, signInSchema);
    await api.starting;
    if (!isSignInCode(code, api.token, Date.now())) {
      throw new ReachError("FORBIDDEN", "The link has expired, or it is another gateway's. Use `agent-reach token`.");
    }
    return reply.header("cache-control", "no-store").send({ token: api.token });
  });
};
