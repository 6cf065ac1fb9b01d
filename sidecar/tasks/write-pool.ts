import { z } from "zod";
import type { Write } from "../../broker/batch.js";
import type { Detour, DetourOutcome } from "../../broker/writer.js";
import { ReachError } from "../../protocol/errors.js";
import type { Context } from "../context.js";
import type { Backlog } from "./backlog.js";

/** A lone write takes a tenth of this while the stream has time to spare. */
const CONGESTED = 3;
/** How long writes are pooled before one is timed again. */
const SPELL = 1000;
/** A sidecar with this many commits at once fills its own batches. */
const HEAVY = 16;
const PATIENCE = 150;
const MAX_LENGTH = 64 * 1024;
const REFUSED = "refused";

/** They go out under the scribe's credentials, so they must be nothing but writes to the task stream. */
const writesSchema = z
  .array(
    z.object({
      subject: z.string().regex(/^reach\.(chore|(task|run|timer|queue\.[^\s.*>]+)\.[^\s.*>]+)$/),
      body: z.string(),
      expect: z.number().int().optional(),
      headers: z.partialRecord(z.enum(["Nats-Schedule", "Nats-Schedule-Target"]), z.string().regex(/^.*$/)).optional(),
      standby: z.object({ id: z.string(), owner: z.string() }).optional(),
    }),
  )
  .min(1);

/**
 * A single server syncs once for each write or batch, so sidecars that each write a little soon use it up. While they
 * find it slow, they send their commits to one of them, the scribe, whose batches they share. That is whoever made the
 * last sweep. It is only a short cut: with no prompt answer, a commit goes straight to the broker.
 */
export class WritePool implements Detour {
  readonly #context: Context;
  readonly #backlog: Backlog;
  #tripMs = 0;
  #pooledUntil = 0;
  #heavyUntil = 0;
  #inFlight = 0;
  #silent: string | undefined;

  constructor(context: Context, backlog: Backlog) {
    this.#context = context;
    this.#backlog = backlog;
    const { peers, store } = context;
    backlog.listeners.push(() => {
      this.#silent = undefined;
    });
    let schema: typeof writesSchema | undefined;
    peers.serve("write", async (_, text) => {
      schema ??= z.compile(writesSchema);
      try {
        return String((await store.writer.commitDirectly(schema.parse(JSON.parse(text)))) ?? REFUSED);
      } catch (error) {
        if (error instanceof ReachError && error.notStarted) return REFUSED;
        throw error;
      }
    });
  }

  get open(): boolean {
    const now = performance.now();
    const scribe = this.#backlog.reporter;
    if (now > this.#pooledUntil || now < this.#heavyUntil) return false;
    return scribe !== undefined && scribe !== this.#silent && scribe !== this.#context.address;
  }

  observe(ms: number, commits: number): void {
    const now = performance.now();
    this.#tripMs += (ms - this.#tripMs) / 4;
    if (commits >= HEAVY) this.#heavyUntil = now + SPELL;
    // A replicated stream shares its syncs by itself.
    if (this.#tripMs > CONGESTED && this.#context.settings.replicas === 1) this.#pooledUntil = now + SPELL;
  }

  take(writes: Write[]): Promise<DetourOutcome> | undefined {
    const scribe = this.#backlog.reporter;
    // A scribe that froze may still send the commit when it wakes, which only a compare-and-set makes harmless.
    if (!scribe || !this.open || !writes.some(({ expect }) => expect !== undefined)) return undefined;
    if (writes.reduce((sum, { body }) => sum + body.length, 0) > MAX_LENGTH) return undefined;
    if (++this.#inFlight >= HEAVY) this.#heavyUntil = performance.now() + SPELL;
    return this.#context.peers
      .ask(scribe, { v: 1, type: "write", n: 0 }, JSON.stringify(writes), PATIENCE)
      .then((answer) => {
        this.#inFlight--;
        if (answer === REFUSED) return answer;
        if (answer) return Number(answer);
        this.#silent = scribe;
        return "unknown";
      });
  }
}
