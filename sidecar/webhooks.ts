import { domainToASCII } from "node:url";
import { callbackSecret } from "../broker/callback-secret.js";
import { readSettings } from "../broker/provision.js";
import { patiently } from "../broker/stream-reader.js";
import type { Chore } from "../protocol/chore.js";
import { messageOf, ReachError } from "../protocol/errors.js";
import type { Chores } from "./chores.js";
import type { Context } from "./context.js";

const RETRY_DELAYS = [1000, 5000, 30_000, 300_000, 1_800_000, 7_200_000, 18_000_000, 36_000_000];
const TIMEOUT = 15_000;

/** A URL drops its scheme's usual port and spells its host in ASCII, and an entry need do neither. */
export function isAllowedHost({ hostname, port, protocol }: URL, allowed: string[]): boolean {
  const ownPort = port || (protocol === "https:" ? "443" : "80");
  return allowed.some((entry) => {
    const [, wildcard, name = "", wantedPort = ownPort] = /^(\*\.)?(.*?)(?::(\d+))?$/.exec(entry) ?? [];
    const host = domainToASCII(name);
    return host !== "" && wantedPort === ownPort && (wildcard ? hostname.endsWith(`.${host}`) : hostname === host);
  });
}

/** Sidecars sit inside the network, so a caller must not be able to aim them at any address that it likes. */
export async function checkWebhookUrl({ broker }: Context, text: string): Promise<void> {
  const url = new URL(text);
  const { callback_hosts: allowed } = await patiently(broker, () => readSettings(broker));
  if (isAllowedHost(url, allowed)) return;
  const detail = `Callbacks may not go to ${url.host}. An operator can add it to the mesh's callback_hosts setting.`;
  throw new ReachError("FORBIDDEN", detail);
}

export interface Webhook {
  /** The same for each try, so that the receiver can drop a repeat. */
  id: string;
  url: string;
  body: string;
  traceparent: string;
}

/** Sends a webhook, signed as Standard Webhooks says. On failure it plans `chore` again, counting `tries` in it. */
export async function sendWebhook(
  context: Context,
  chores: Chores,
  webhook: Webhook,
  chore: Chore & { tries?: number },
): Promise<void> {
  const { host } = new URL(webhook.url);
  const problem = await context.observer.spans.callback(webhook.traceparent, host, (traceparent) =>
    post(context, { ...webhook, traceparent }).catch(messageOf),
  );
  if (!problem) return;
  const tries = (chore.tries ?? 0) + 1;
  const delay = RETRY_DELAYS[tries - 1];
  // The rest of the URL may hold a secret.
  const fields = {
    webhook: webhook.id,
    host,
    trace_id: webhook.traceparent.slice(3, 35),
    tries,
    problem,
  };
  if (delay === undefined) return context.log.error(fields, "Gave up on a callback");
  context.log.warn(fields, "A callback failed and will be tried again");
  await chores.plan({
    chore: { ...chore, tries },
    timer: { name: `hook-${webhook.id}`, at: context.clock.now() + delay },
  });
}

/** Returns what went wrong, if anything. Redirects are not followed: they could lead to a host that is not allowed. */
async function post(context: Context, { id, url, body, traceparent }: Webhook): Promise<string | undefined> {
  await checkWebhookUrl(context, url);
  const [{ Webhook: Signer }, { request }] = await Promise.all([import("standardwebhooks"), import("undici")]);
  const sentAt = new Date(context.clock.now());
  const headers = {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(sentAt.getTime() / 1000)),
    "webhook-signature": new Signer(await callbackSecret(context.blobs)).sign(id, sentAt, body),
    traceparent,
  };
  const response = await request(url, {
    method: "POST",
    headers,
    body,
    reset: true,
    signal: AbortSignal.timeout(TIMEOUT),
  });
  await response.body.dump();
  return response.statusCode < 300 ? undefined : `HTTP ${response.statusCode}`;
}
