import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { standbySchema } from "../../protocol/chore.js";
import type { Work } from "../../protocol/envelope.js";
import { HANDOVER_PATIENCE, handedBack } from "../../protocol/handover.js";
import type { Chores } from "../chores.js";
import type { Context } from "../context.js";

const ANSWER_PATIENCE = 1000;
const MAX_REMEMBERED = 50_000;
const idsSchema = z.array(z.string());

/**
 * A handed step has no queue entry to bring it back. In its place the batch that holds its claim also holds one chore
 * for all such steps, which gives an entry to each that its owner cannot vouch for.
 */
export class Standby {
  readonly #context: Context;
  /** This sidecar's handed steps that need no entry any more. */
  readonly #settled = new Set<string>();
  /** The span ids of steps that this sidecar never started, and whose claims a stalled driver may yet store. */
  readonly #abandoned = new LRUCache<string, string>({ maxSize: MAX_REMEMBERED, sizeCalculation: () => 1 });

  constructor(context: Context, chores: Chores) {
    this.#context = context;
    context.peers.serve("standby", async ({ ids }) => {
      const open = ids.filter((id) => !this.#settled.delete(id));
      await Promise.all(open.filter((id) => this.#abandoned.has(id)).map((id) => this.#handBack(id)));
      return JSON.stringify(open);
    });
    chores.handle("standby", standbySchema, async ({ owners }) => {
      await sleep(HANDOVER_PATIENCE);
      await Promise.all(Object.entries(owners).map(([owner, ids]) => this.#check(owner, ids)));
    });
  }

  settled(id: string): void {
    // Forgetting one only costs a read.
    if (this.#settled.size >= MAX_REMEMBERED) this.#settled.clear();
    this.#settled.add(id);
  }

  abandoned({ message_id, span_id }: Work): void {
    this.#abandoned.set(message_id, span_id);
  }

  /** Anyone else would have to take the claim for an attempt that may have started. */
  async #handBack(id: string): Promise<void> {
    const { store, self } = this.#context;
    const stored = await store.read(id);
    if (!stored) return;
    const { handed, hold, owner, work } = stored.task;
    const isOurs = handed && owner?.incarnation === self.incarnation && work.span_id === this.#abandoned.get(id);
    if (isOurs && hold !== undefined) await store.apply(stored, { type: "fail", hold, error: handedBack().toJSON() });
  }

  async #check(owner: string, ids: string[]): Promise<void> {
    const { peers, store } = this.#context;
    const answer = await peers.ask(owner, { v: 1, type: "standby", n: 0, ids }, "", ANSWER_PATIENCE);
    await Promise.all(
      (answer ? idsSchema.parse(JSON.parse(answer)) : ids).map(async (id) => {
        const stored = await store.read(id);
        if (stored) await store.secure(stored);
      }),
    );
  }
}
