import { setTimeout as sleep } from "node:timers/promises";
import { type ConnectionOptions, connect, errors, type NatsConnection } from "@nats-io/transport-node";
import { durationSchema } from "../protocol/duration.js";
import { messageOf, parseInput, ReachError } from "../protocol/errors.js";
import { authenticatorFor } from "./identity/creds-file.js";
import { isRecentEnough, tooOld } from "./nats-version.js";
import type { Ticket } from "./ticket.js";

/** How long a starting member waits for the broker and the mesh to appear. Containers start in any order. */
export const startWait = (): number => parseInput(durationSchema, process.env.REACH_WAIT || "0s", "REACH_WAIT");

/** Repeats `attempt` for up to `ms` while it fails in a way that may pass. */
export async function persist<T>(ms: number, mayPass: (error: unknown) => boolean, attempt: () => Promise<T>) {
  for (const deadline = performance.now() + ms; ; await sleep(200)) {
    try {
      return await attempt();
    } catch (error) {
      if (performance.now() >= deadline || !mayPass(error)) throw error;
    }
  }
}

export const isRefusal = (error: unknown): boolean =>
  error instanceof errors.AuthorizationError || error instanceof errors.UserAuthenticationExpiredError;

export const refused = ({ servers, creds }: Ticket): ReachError =>
  new ReachError(
    "UNAUTHORIZED",
    creds === undefined
      ? `The broker at ${servers.join(", ")} needs credentials. Set NATS_CREDS to a file from \`agent-reach creds issue\`.`
      : `The broker at ${servers.join(", ")} refused the credentials: they are revoked, expired or another mesh's. Check NATS_CREDS and REACH_DIR, or make new ones with \`agent-reach creds issue\`.`,
  );

function explain(error: unknown, ticket: Ticket): ReachError {
  if (isRefusal(error)) return refused(ticket);
  const where = ticket.servers.join(", ");
  const reason = messageOf(error).split("\n")[0] || "no answer";
  if (/certificate|tls|ssl/i.test(reason)) {
    const fix = "Set NATS_CA to the mesh's ca.pem, and use a host name that the broker's certificate lists.";
    return new ReachError("SETUP", `TLS to the broker at ${where} failed (${reason}). ${fix}`, { cause: error });
  }
  const fix = "Start it with `agent-reach up`, or check NATS_URL and REACH_DIR.";
  return new ReachError("BROKER_UNAVAILABLE", `The broker at ${where} cannot be reached (${reason}). ${fix}`, {
    cause: error,
    notStarted: true,
  });
}

export function checkServer(nc: NatsConnection): void {
  if (nc.info && !isRecentEnough(nc.info.version)) throw tooOld(`The broker at ${nc.getServer()}`, nc.info.version);
}

/** Opens a connection to a recent enough server, or says in one line why it cannot. */
export function dial(ticket: Ticket, options: ConnectionOptions): Promise<NatsConnection> {
  const { id: name, servers, tls, creds } = ticket;
  const authenticator = creds === undefined ? undefined : authenticatorFor(creds);
  const unreachable = (error: unknown) => error instanceof ReachError && error.code === "BROKER_UNAVAILABLE";
  return persist(startWait(), unreachable, async () => {
    const nc = await connect({ name, servers, tls, authenticator, timeout: 10_000, ...options }).catch((error) => {
      throw explain(error, ticket);
    });
    try {
      checkServer(nc);
      return nc;
    } catch (error) {
      await nc.close();
      throw error;
    }
  });
}
