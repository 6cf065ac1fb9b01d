import { z } from "zod";
import { digest } from "../protocol/names.js";
import { type Member, subjects } from "../protocol/subjects.js";
import type { Broker } from "./connection.js";
import { SESSION_STREAM } from "./layout.js";

const recordSchema = z.object({
  v: z.literal(1),
  homes: z.array(z.object({ agent_id: z.string(), incarnation: z.string() })),
});

export interface SessionStore {
  read(session: string): Promise<{ homes: Member[]; seq: number } | undefined>;
  /** Rejects unless the record is still at `seq`, which is 0 for none. */
  write(session: string, homes: Member[], seq: number): Promise<unknown>;
}

/** Which instances each session is bound to. */
export const sessionStore = (broker: Broker): SessionStore => ({
  async read(session) {
    const query = { last_by_subj: subjects.session(digest(session)) };
    const stored = await broker.jsm.streams.getMessage(SESSION_STREAM, query);
    return stored ? { homes: recordSchema.parse(stored.json()).homes, seq: stored.seq } : undefined;
  },
  write: (session, homes, seq) =>
    broker.js.publish(subjects.session(digest(session)), JSON.stringify({ v: 1, homes }), {
      expect: { lastSubjectSequence: seq },
    }),
});
