import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { standbySchema } from "../../protocol/chore.js";
import { HANDOVER_PATIENCE } from "../../protocol/handover.js";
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

  constructor(context: Context, chores: Chores) {
    this.#context = context;
    context.peers.serve("standby", ({ ids }) => JSON.stringify(ids.filter((id) => !this.#settled.delete(id))));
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
