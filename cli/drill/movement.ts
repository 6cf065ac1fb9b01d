import { TASK_STREAM } from "../../broker/layout.js";
import { consumerOf, listQueues } from "../../broker/queues.js";
import { type Card, isWaitingPool, poolOfOne } from "../../protocol/card.js";
import { isRunning } from "../../protocol/task.js";
import type { Sidecar } from "../../sidecar/sidecar.js";
import { loadOf } from "./cover.js";

/** What became of an agent's work. Times count from the drain, and null means not within the drill. */
export interface Observed {
  /** Work in its hands at the start, and when it had none. */
  in_hand: number;
  idle_after_ms: number | null;
  /** Tasks in queues that only it pulls from, and when there were none. */
  queued: number;
  queue_empty_after_ms: number | null;
  /** Tasks of its capabilities that other agents started, and when the first was. */
  started_elsewhere: number;
  first_elsewhere_after_ms: number | null;
  /** New tasks of its capabilities that found no agent, as those that name it do. */
  unplaced: number;
}

/** Tasks in these pools that have not started. `held` is how much work their agents have in hand. */
async function countQueued({ broker }: Sidecar, pools: string[], held: number): Promise<number> {
  const queues = (await Promise.all(pools.map((pool) => listQueues(broker, pool)))).flat();
  let [waiting, delivered] = [0, 0];
  for (const queue of queues) {
    // Until its first pull a queue has no consumer, and all its entries wait.
    const info = await broker.jsm.consumers.info(TASK_STREAM, consumerOf(queue)).catch(() => undefined);
    waiting += info?.num_pending ?? queue.entries;
    delivered += info?.num_ack_pending ?? 0;
  }
  // An entry that a sweep looked at and could not move counts as delivered too.
  return waiting + Math.max(0, delivered - held);
}

/** The calls and tasks that wait for these agents. */
export async function countWaiting(sidecar: Sidecar, cards: Card[]): Promise<number> {
  const loads = await Promise.all(cards.map(async ({ agent_id }) => (await loadOf(sidecar, agent_id)) ?? 0));
  const inLine = cards.reduce((sum, { capacity }, at) => sum + Math.max(0, (loads[at] ?? 0) - capacity), 0);
  const pools = new Set(cards.flatMap(({ pool, agent_id }) => [pool, poolOfOne(agent_id)]));
  return (
    inLine +
    (await countQueued(
      sidecar,
      [...pools],
      loads.reduce((sum, load) => sum + load, 0),
    ))
  );
}

/** Notes how things stand. Call `look` from time to time once the agent is drained; it only reads. */
export async function watchMovement(sidecar: Sidecar, card: Card, tags: Set<string>) {
  const { broker, clock, directory, context } = sidecar;
  const pools = [poolOfOne(card.agent_id), ...(directory.poolSize(card.pool) > 1 ? [] : [card.pool])];
  const held = (await loadOf(sidecar, card.agent_id)) ?? 0;
  const observed: Observed = {
    in_hand: held,
    idle_after_ms: null,
    queued: await countQueued(sidecar, pools, held),
    queue_empty_after_ms: null,
    started_elsewhere: 0,
    first_elsewhere_after_ms: null,
    unplaced: 0,
  };
  let seq = (await broker.jsm.streams.info(TASK_STREAM)).state.last_seq;

  async function look(drainedAt: number): Promise<void> {
    const since = (time: number) => Math.max(0, time - drainedAt);
    const load = await loadOf(sidecar, card.agent_id);
    if (load === 0) observed.idle_after_ms ??= since(clock.now());
    if (observed.queue_empty_after_ms === null && (await countQueued(sidecar, pools, load ?? 0)) === 0) {
      observed.queue_empty_after_ms = since(clock.now());
    }
    // Only up to now, or a busy mesh would keep this going.
    const end = (await broker.jsm.streams.info(TASK_STREAM)).state.last_seq;
    for await (const stored of context.store.history("*", seq)) {
      if (stored.seq > end) break;
      seq = stored.seq;
      const { state, event, owner, offer, work, terms, pool = "", updated_at } = stored.task;
      if (updated_at < drainedAt || !tags.has(offer ?? work.capability)) continue;
      const namesAnother = terms?.target !== undefined && terms.target !== card.agent_id;
      if (state === "routing" && isWaitingPool(pool) && !namesAnother) observed.unplaced++;
      const isStart = isRunning(state) && (event === "claim" || event === "submit");
      if (!isStart || owner?.agent_id === card.agent_id) continue;
      observed.started_elsewhere++;
      observed.first_elsewhere_after_ms ??= since(updated_at);
    }
  }
  return { observed, look };
}
