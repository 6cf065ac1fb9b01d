import type { FastifyInstance } from "fastify";
import type { z } from "zod";
import type { Manifest } from "../../../protocol/manifest.js";
import type { Delivery } from "../../links/http-delivery.js";
import type { Sidecar } from "../../sidecar.js";
import type { OpenCalls } from "../open-calls.js";

/** What routes work with. */
export interface Api {
  /** Read it in each request: attaching an SDK replaces it, and routes are registered before it exists. */
  readonly sidecar: Sidecar;
  /** Defined while the sidecar starts or is replaced. Requests wait for it. */
  readonly starting: Promise<unknown> | undefined;
  /** Where this API listens. */
  readonly url: string;
  readonly token: string;
  /** What the sidecar was started with. A gateway has none. */
  readonly manifest: Manifest | undefined;
  /** Start calls through this, so that a stop lets them finish. */
  readonly calls: OpenCalls;
  delivery(ticket: string): Delivery | undefined;
  attach(declared: Manifest, isRepeat: boolean): Promise<void>;
}

/** A file under routes/ exports one of these, and routes/index.ts lists it. */
export type RouteModule = (app: FastifyInstance, api: Api) => void;

/** What /openapi.json says of a route. Handlers parse their own input. */
export interface RouteDoc {
  summary: string;
  querystring?: z.ZodType;
  body?: z.ZodType;
  response?: Record<number, z.ZodType>;
}

declare module "fastify" {
  interface FastifyContextConfig {
    doc?: RouteDoc;
    /** Needs no token, and does not wait for the sidecar to start. */
    public?: boolean;
  }
}

/** Route options that describe a route: `app.get(path, documented({ summary }), handler)`. */
export const documented = (doc: RouteDoc) => ({ config: { doc } });

function refuseSchema(): never {
  throw new Error(
    "A route has a JSON schema. Parse its input with zod in the handler, and describe it with `documented`.",
  );
}

/** Without this, Fastify loads two schema compilers that no route uses. */
export const NO_SCHEMAS = { compilersFactory: { buildValidator: refuseSchema, buildSerializer: refuseSchema } };
