import { timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { ReachError } from "../../../protocol/errors.js";

export interface GuardOptions {
  /** The address that the API listens on. */
  host: string;
  allowHosts?: string[];
  allowOrigins?: string[];
}

const withoutPort = (host: string): string => host.toLowerCase().replace(/^\[(.*)\](?::\d+)?$|^([^:]*):\d+$/, "$1$2");

export const isLoopback = (host: string): boolean =>
  /^(?:(?:.+\.)?localhost|(?:::ffff:)?127(?:\.\d+){3}|::1)$/.test(withoutPort(host));

/** Keeps web pages of other sites out, also those that point their own name at this machine. */
export class SiteGuard {
  /** Undefined where any name may lead here. */
  readonly #hosts: Set<string> | undefined;
  readonly #origins: Set<string>;
  #lastGoodHost: string | undefined;

  constructor({ host, allowHosts = [], allowOrigins = [] }: GuardOptions, ownNames: string[]) {
    const anyHost = !isLoopback(host) && allowHosts.length === 0;
    this.#hosts = anyHost ? undefined : new Set([host, ...ownNames, ...allowHosts].map(withoutPort));
    this.#origins = new Set(allowOrigins.map((origin) => origin.toLowerCase().replace(/\/$/, "")));
  }

  /** Returns the origin of another site that is allowed, which needs CORS headers. */
  check({ host = "", origin }: IncomingHttpHeaders): string | undefined {
    if (host !== this.#lastGoodHost) {
      const name = withoutPort(host);
      if (this.#hosts && !this.#hosts.has(name) && !isLoopback(name) && !isIP(name)) {
        const detail = `The Host "${host}" is not this sidecar's. Use its address, or start it with --allow-host ${name}.`;
        throw new ReachError("FORBIDDEN", detail);
      }
      this.#lastGoodHost = host;
    }
    if (origin === undefined || origin === `http://${host}` || origin === `https://${host}`) return undefined;
    if (this.#origins.has(origin)) return origin;
    throw new ReachError("FORBIDDEN", `Pages from ${origin} may not use this API. Add --allow-origin if they should.`);
  }
}

export function checkToken(authorization: string | undefined, token: Buffer): void {
  const given = Buffer.from(/^bearer +(.*)$/i.exec(authorization ?? "")?.[1] ?? "", "latin1");
  const sameLength = given.length === token.length;
  if (timingSafeEqual(sameLength ? given : token, token) && sameLength) return;
  const problem = given.length > 0 ? "The token is not this sidecar's." : "The request has no token.";
  throw new ReachError(
    "UNAUTHORIZED",
    `${problem} Send "Authorization: Bearer <token>" with the one that \`agent-reach token [agent id]\` prints.`,
  );
}
