import { parseCreds } from "../../broker/identity/creds-file.js";
import * as layout from "../../broker/layout.js";
import { isRecentEnough, tooOld } from "../../broker/nats-version.js";
import { obtainTicket } from "../../broker/ticket.js";
import { messageOf } from "../../protocol/errors.js";
import type { Payload } from "../../protocol/payload.js";
import { isFinished } from "../../protocol/task.js";
import { readEach } from "../../sidecar/maps.js";
import type { Sidecar } from "../../sidecar/sidecar.js";
import { formatElapsed } from "../output.js";
import { runSmokeTask } from "./smoke.js";

export interface Finding {
  status: "ok" | "warn" | "fail";
  detail: string;
}

const ok = (detail: string): Finding => ({ status: "ok", detail });
const warn = (detail: string): Finding => ({ status: "warn", detail });
export const fail = (detail: string): Finding => ({ status: "fail", detail });

const SOON = 14 * 86_400_000;
const SMOKE_PATIENCE = 30_000;
const STREAMS = Object.entries(layout).flatMap(([name, value]) => (name.endsWith("_STREAM") ? [String(value)] : []));

const megabytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
const some = (items: string[]): string =>
  items.slice(0, 5).join("; ") + (items.length > 5 ? `; and ${items.length - 5} more` : "");

export async function checkCredentials(): Promise<Finding> {
  const { id, creds } = await obtainTicket({}, { role: "operator" });
  if (creds === undefined) return warn("There are none. Set NATS_CREDS, or REACH_DIR to the mesh folder.");
  const expires = (parseCreds(creds, "The credentials").exp ?? Infinity) * 1000;
  if (!process.env.NATS_CREDS) return ok(`${id}, issued from the mesh folder`);
  if (expires - Date.now() > SOON) return ok(`${id}, from ${process.env.NATS_CREDS}`);
  return warn(
    `Those of ${id} expire at ${new Date(expires).toISOString()}. Renew them with \`agent-reach creds issue\`.`,
  );
}

export async function checkBroker({ broker: { nc } }: Sidecar): Promise<Finding> {
  const { version = "0", auth_required } = nc.info ?? {};
  if (!isRecentEnough(version)) throw tooOld(nc.getServer(), version);
  const summary = `nats-server ${version} at ${nc.getServer()}, round trip ${formatElapsed(await nc.rtt())}`;
  return auth_required
    ? ok(summary)
    : warn(`${summary}. It lets anyone in: use the config that \`agent-reach init\` writes.`);
}

export async function checkStorage({ broker: { jsm } }: Sidecar): Promise<Finding> {
  const problems = await readEach(STREAMS, async (name) => {
    try {
      const { cluster } = await jsm.streams.info(name);
      if (cluster?.replicas && !cluster.leader)
        return [fail(`${name} has no leader. Start most of the broker's nodes.`)];
      const behind = cluster?.replicas?.filter(({ offline, current }) => offline || !current) ?? [];
      return behind.map((replica) => warn(`${name} is not current on ${replica.name}. Check that node.`));
    } catch (error) {
      return [
        fail(
          `${name} cannot be read (${messageOf(error)}). Starting \`agent-reach registry\` creates what is missing.`,
        ),
      ];
    }
  });
  const { storage, limits } = await jsm.getAccountInfo();
  const share = limits.max_storage > 0 ? storage / limits.max_storage : 0;
  const use = `${megabytes(storage)} used${share ? ` of ${megabytes(limits.max_storage)}` : ""}`;
  const full = `${use}. New tasks are refused from 80%: give the broker more room, or shorten the retention.`;
  const findings = [...problems.flat(), ...(share < 0.7 ? [] : [share < 0.8 ? warn(full) : fail(full)])];
  return findings.find(({ status }) => status === "fail") ?? findings[0] ?? ok(`${STREAMS.length} streams, ${use}`);
}

export async function checkRegistry({ directory }: Sidecar): Promise<Finding> {
  if (await directory.registry.ping()) return ok("It answers.");
  return warn("None answers. Work goes on, but operators' changes and cleaning need it: start `agent-reach registry`.");
}

export async function checkIndex({ directory }: Sidecar): Promise<Finding> {
  await directory.sync();
  const cards = directory.cards();
  if (cards.length === 0) return warn("It lists no agent. Start one with `agent-reach sidecar agent.yaml`.");
  const tags = new Set(cards.flatMap((card) => card.capabilities.map(({ name }) => name)));
  return ok(`agents: ${cards.length}, capabilities: ${tags.size}`);
}

export async function checkAgents(sidecar: Sidecar): Promise<Finding> {
  const cards = sidecar.directory.cards().filter(({ status }) => status !== "draining");
  const answers = await readEach(cards, ({ agent_id }) =>
    sidecar.ping(agent_id).then(
      () => [],
      (error: unknown) => [messageOf(error)],
    ),
  );
  const problems = answers.flat();
  const count = `${cards.length - problems.length} of ${cards.length} answer a ping`;
  return problems.length === 0 ? ok(count) : fail(`${count}. ${some(problems)}`);
}

export async function checkTrace(sidecar: Sidecar, id: string): Promise<Finding> {
  const { state, diagnosis, totals, duration_ms, trace_id } = await (await sidecar.insights()).journey(id);
  if (!diagnosis) return ok(`completed in ${formatElapsed(duration_ms)}, hops: ${totals.hops}, trace ${trace_id}`);
  const finding = state === "completed" || !isFinished(state) ? warn : fail;
  return finding(`${diagnosis.text} See \`agent-reach trace ${diagnosis.hop}\`.`);
}

export async function checkSmokeTask(
  sidecar: Sidecar,
  real?: { capability: string; input: Payload },
): Promise<Finding> {
  const { tasks, context } = sidecar;
  const id = real
    ? (await tasks.submit(real.capability, real.input, { ttl: SMOKE_PATIENCE })).id
    : await runSmokeTask(context);
  const { state } = await tasks.wait(id, SMOKE_PATIENCE);
  const finding = await checkTrace(sidecar, id);
  return state === "completed" ? finding : fail(finding.detail);
}
