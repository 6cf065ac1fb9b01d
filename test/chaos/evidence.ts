import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Broker } from "../../broker/connection.js";
import { TASK_STREAM } from "../../broker/layout.js";
import { readPages } from "../../broker/stream-reader.js";
import { toStoredTask } from "../../broker/task-store.js";
import { subjects } from "../../protocol/subjects.js";

/** What clients were told and what agents did, from their journals. */
export function readJournals(dir: string) {
  const requests = new Map();
  const executions = new Map();
  for (const file of readdirSync(dir).filter((name) => name.endsWith(".journal"))) {
    // A line is whole once it has its line feed.
    for (const line of readFileSync(join(dir, file), "utf8").split("\n").slice(0, -1)) {
      const { type, ...entry } = JSON.parse(line);
      if (type === "sent") requests.set(entry.request, entry);
      else if (type === "start") executions.set(entry.token, entry);
      else if (type === "end") executions.get(entry.token).ended = true;
      else requests.get(entry.request)[type] = entry;
    }
  }
  return { requests: [...requests.values()], executions: [...executions.values()] };
}

/** Every task's records in order, by its id. */
export class Histories extends Map {
  #seq = 0;

  async catchUp(broker: Broker): Promise<void> {
    for await (const page of readPages(broker, TASK_STREAM, subjects.task("*"), this.#seq)) {
      for (const message of page) {
        const { task, seq, body } = toStoredTask(message);
        const { work, state, event, attempt, generation, owner, error, handed, kind, due_at, pool } = task;
        const id = work.message_id;
        if (!this.has(id)) this.set(id, []);
        const rest = { attempt, generation, agent: owner?.agent_id, error, handed, kind, due_at, pool };
        this.get(id).push({ seq, at: message.time, state, event, ...rest, parent: work.parent_id, body });
        this.#seq = seq;
      }
    }
  }
}
