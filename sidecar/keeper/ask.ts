import { z } from "zod";
import { type Member, principalOf, subjects } from "../../protocol/subjects.js";
import type { Context } from "../context.js";

/** With no incarnation, whichever is alive answers. */
export const keeperQuestionSchema = z.object({
  v: z.literal(1),
  incarnation: z.string().optional(),
  task: z.string().optional(),
});

const keeperAnswerSchema = z.object({ v: z.literal(1), stopping: z.boolean(), holds: z.boolean() });
export type KeeperAnswer = z.output<typeof keeperAnswerSchema>;

type Asker = Pick<Context, "broker" | "address">;

/** Undefined if no keeper answers. */
export async function askKeeper(
  { broker, address }: Asker,
  { agent_id, incarnation }: Pick<Member, "agent_id"> & Partial<Member>,
  about: { task?: string },
  timeout: number,
): Promise<KeeperAnswer | undefined> {
  const question = JSON.stringify({ v: 1, incarnation, ...about });
  try {
    const reply = await broker.nc.request(subjects.keeper(principalOf(agent_id), address), question, { timeout });
    return keeperAnswerSchema.parse(reply.json());
  } catch {
    return undefined;
  }
}

/** Whether some member of the pool is taking work. It needs no registry, and is never out of date. */
export function poolIsWorking({ broker, address }: Asker, pool: string): Promise<boolean> {
  return broker.nc.request(subjects.pool(pool, address), "", { timeout: 1000 }).then(
    () => true,
    () => false,
  );
}
