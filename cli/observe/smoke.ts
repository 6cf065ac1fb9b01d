import type { Broker } from "../../broker/connection.js";
import { TASK_STREAM } from "../../broker/layout.js";
import { consumerOf, type Entry, type Queue, Queues } from "../../broker/queues.js";
import { randomId } from "../../broker/random-id.js";
import { ReachError } from "../../protocol/errors.js";
import { roleOf } from "../../protocol/names.js";
import { DEFAULT_PRIORITY } from "../../protocol/options.js";
import { subjects } from "../../protocol/subjects.js";
import { newTask } from "../../protocol/task-machine.js";
import type { Context } from "../../sidecar/context.js";
import { Keeper } from "../../sidecar/keeper/keeper.js";
import { waitUntil } from "../../sidecar/wait-until.js";

const PATIENCE = 5000;

/**
 * Takes a task through storage, a queue, a claim and its outcome, and returns its id. This process plays the agent
 * without registering, so no real agent is disturbed and nothing enters the index.
 */
export async function runSmokeTask({ broker, store, clock, self, settings }: Context): Promise<string> {
  const queue = { pool: `doctor_${self.incarnation}`, level: String(DEFAULT_PRIORITY) };
  const queues = new Queues(broker, settings.lease);
  // Without a keeper, the sweep would take the pool for one that nobody works on, and move the task.
  const keeper = new Keeper(broker, {
    self,
    pools: [queue.pool],
    heartbeat: settings.heartbeat,
    lease: settings.lease,
  });
  keeper.update({ working: true, stopping: false });
  try {
    await queues.create(queue);
    const ids = { message_id: randomId(), trace_id: randomId(), span_id: randomId(16) };
    const work = {
      ...ids,
      sampled: true,
      source_agent: self.agent_id,
      capability: "doctor.smoke",
      priority: DEFAULT_PRIORITY,
    };
    const place = { pool: queue.pool, reason: "a smoke task" };
    await store.create(newTask({ work, terms: { ttl: 60_000 } }, place, clock.now()), "null", true);

    const entries: Entry[] = [];
    await waitUntil(async () => entries.push(...(await queues.pull(queue, 1)).entries) > 0, PATIENCE);
    const [entry] = entries;
    if (!entry)
      throw new ReachError("TIMEOUT", "The task was stored, but its queue did not deliver it. See the broker's log.");
    const { generation } = entry.stored.task;
    const timeout = { ms: PATIENCE, layer: "request" } as const;
    const claim = { type: "claim", generation, owner: self, idempotent: true, timeout, acknowledged: true } as const;
    const { stored } = await store.apply(entry.stored, claim);
    await store.apply(stored, { type: "complete", hold: generation }, { body: "null" });
    queues.acknowledge(entry);
    if (roleOf(self.agent_id) === "operator") await removeEntry(broker, queue);
    return work.message_id;
  } finally {
    await keeper.close();
    await broker.jsm.consumers.delete(TASK_STREAM, consumerOf(queue)).catch(() => undefined);
  }
}

/**
 * The sweep visits every queue that holds an entry, and would make its consumer again until the retention has passed.
 * Only operators may delete a message.
 */
async function removeEntry({ jsm: { streams } }: Broker, { pool, level }: Queue): Promise<void> {
  const kept = await streams.getMessage(TASK_STREAM, { last_by_subj: subjects.queue(pool, level) });
  if (kept) await streams.deleteMessage(TASK_STREAM, kept.seq, false);
}
