import { z } from "zod";

/** A small job that any sidecar may do. Chores can come twice, so each must be safe to repeat. */
export const choreSchema = z.looseObject({ v: z.literal(1), kind: z.string() });
export type Chore = z.output<typeof choreSchema>;

/** A chore with its time. A named timer replaces an earlier one of the same name. */
export interface PlannedChore {
  chore: Chore;
  timer?: { name: string; at: number } | { name: string; every: string };
}

/** Stands in for the queue entries of handed steps. `owners` has their ids by the address of the sidecar that runs them. */
export const standbySchema = z.object({ owners: z.record(z.string(), z.array(z.string())) });
