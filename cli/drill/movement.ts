import { TASK_STREAM } from "../../broker/layout.js";
import { consumerOf, listQueues } from "../../broker/queues.js";
import { type Card, poolOfOne } from "../../protocol/card.js";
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
}

async function countQueued({ broker }: Sidecar, pools: string[]): Promise<number> {
  const queues = (await Promise.all(pools.map((pool) => listQueues(broker, pool)))).flat();
  const counts = queues.map(async (queue) => {
    // Until its first pull a queue has no consumer, and all its entries wait.
    const info = await broker.jsm.consumers.info(TASK_STREAM, consumerOf(queue)).catch(() => undefined);
    return info ? info.num_pending : 1;
  });
  return (await Promise.all(counts)).reduce((sum, count) => sum + count, 0);
}

/** Notes how things stand. Call `look` from time to time once the agent is drained; it only reads. */
export async function watchMovement(sidecar: Sidecar, card: Card) {
  const { broker, clock, directory, context } = sidecar;
  const pools = [poolOfOne(card.agent_id), ...(directory.poolSize(card.pool) > 1 ? [] : [card.pool])];
  const tags = new Set(card.capabilities.flatMap(({ name }) => directory.catalog.namesOf(name)));
  const observed: Observed = {
    in_hand: (await loadOf(sidecar, card.agent_id)) ?? 0,
    idle_after_ms: null,
    queued: await countQueued(sidecar, pools),
    queue_empty_after_ms: null,
    started_elsewhere: 0,
    first_elsewhere_after_ms: null,
  };
  let seq = (await broker.jsm.streams.info(TASK_STREAM)).state.last_seq;

  async function look(drainedAt: number): Promise<void> {
    const since = (time: number) => Math.max(0, time - drainedAt);
    if (observed.idle_after_ms === null && (await loadOf(sidecar, card.agent_id)) === 0) {
      observed.idle_after_ms = since(clock.now());
    }
    if (observed.queue_empty_after_ms === null && (await countQueued(sidecar, pools)) === 0) {
      observed.queue_empty_after_ms = since(clock.now());
    }
    // Only up to now, or a busy mesh would keep this going.
    const end = (await broker.jsm.streams.info(TASK_STREAM)).state.last_seq;
    for await (const stored of context.store.history("*", seq)) {
      if (stored.seq > end) break;
      seq = stored.seq;
      const { state, event, owner, offer, work, updated_at } = stored.task;
      const isStart = isRunning(state) && (event === "claim" || event === "submit") && updated_at >= drainedAt;
      if (!isStart || owner?.agent_id === card.agent_id || !tags.has(offer ?? work.capability)) continue;
      observed.started_elsewhere++;
      observed.first_elsewhere_after_ms ??= since(updated_at);
    }
  }
  return { observed, look };
}
