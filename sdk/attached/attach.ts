import { once } from "node:events";
import { connect, isIPv6 } from "node:net";
import { z } from "zod";
import { createLog } from "../../broker/log.js";
import { ReachError } from "../../protocol/errors.js";
import type { Link } from "../../sidecar/links/link.js";
import type { Backend } from "../backend.js";
import type { Declared } from "../connect-options.js";
import { Endpoint } from "./endpoint.js";
import { asJson, HttpClient } from "./http-client.js";
import { remoteCalls } from "./remote-calls.js";
import { remoteRuns } from "./remote-runs.js";
import { remoteTasks } from "./remote-tasks.js";

const REPEAT_MS = 1000;
const DEFAULT_GRACE_MS = 25_000;

const identitySchema = z.object({ agent_id: z.string(), endpoint: z.url().nullish() });

/** Uses the sidecar that runs beside this process, through its HTTP API. */
export async function attach(
  address: string,
  agent: { declared: Declared; link: Link } | undefined,
  logLevel: string | undefined,
): Promise<Backend> {
  const http = new HttpClient(readUrl(address), readToken());
  const requests = { ...remoteCalls(http), tasks: remoteTasks(http), runs: remoteRuns(http) };
  let endpoint: Endpoint | undefined;
  let repeat: NodeJS.Timeout | undefined;
  const close = async (graceMs = DEFAULT_GRACE_MS) => {
    clearInterval(repeat);
    await endpoint?.close(graceMs);
    await http.close();
  };

  try {
    const identity = await http.send({ method: "GET", path: "/v1/agent" }, asJson(identitySchema));
    if (!agent) return { ...requests, id: identity.agent_id, close };

    const log = createLog({ agent: identity.agent_id }, logLevel);
    endpoint = new Endpoint(agent.link, http, log);
    const body = JSON.stringify({
      ...agent.declared,
      endpoint: await listen(endpoint, http.url, identity.endpoint),
      control: true,
      headers: { authorization: endpoint.authorization },
    });
    const request = { method: "PUT", path: "/v1/agent", body } as const;
    const { agent_id: id } = await http.send(request, asJson(identitySchema));
    // A restarted sidecar knows nothing of this process until it is told again. A repeat displaces no successor.
    repeat = setInterval(() => {
      http
        .once(
          { ...request, headers: { "if-none-match": "*" }, signal: AbortSignal.timeout(30 * REPEAT_MS) },
          asJson(identitySchema),
        )
        .catch((error: ReachError) => log.warn(error.message));
    }, REPEAT_MS);
    return { ...requests, id, close };
  } catch (error) {
    await close(0);
    throw error;
  }
}

function readUrl(address: string): URL {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new ReachError("SETUP", `REACH_SIDECAR_URL (${address}) is not a URL. Write it like http://127.0.0.1:7701.`);
}

function readToken(): string {
  const token = process.env.REACH_TOKEN?.trim();
  if (token) return token;
  throw new ReachError(
    "SETUP",
    "REACH_SIDECAR_URL is set but REACH_TOKEN is not. Set it to what `agent-reach token <agent id>` prints.",
  );
}

/** Listens only on the address from which this process reaches its sidecar: loopback, unless the two are apart. */
async function listen(endpoint: Endpoint, sidecar: URL, fixed: string | null | undefined): Promise<string> {
  const socket = connect(portOf(sidecar), sidecar.hostname.replace(/^\[|\]$/g, ""));
  await once(socket, "connect");
  const host = socket.localAddress ?? "127.0.0.1";
  socket.destroy();
  const port = await endpoint.listen(host, fixed ? portOf(new URL(fixed)) : 0);
  return fixed ?? `http://${isIPv6(host) ? `[${host}]` : host}:${port}/`;
}

const portOf = ({ port, protocol }: URL): number => Number(port) || (protocol === "https:" ? 443 : 80);
