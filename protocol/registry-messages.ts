import { z } from "zod";
import { cardSchema } from "./card.js";
import { errorInfoSchema } from "./errors.js";
import { histogramSchema } from "./run-times.js";

const v = z.literal(1);

/** `starting` cards are refused whole if a rule bars an offer. A running agent only loses that offer's traffic. */
export const registrationSchema = z.object({ v, card: cardSchema, starting: z.boolean() });

export const runTimesSchema = z.object({
  v,
  pool: cardSchema.shape.pool,
  runs: z.array(z.tuple([z.string(), histogramSchema])),
});

/** The registry's heartbeat. `seq` is the last index change that it knows of. */
export const pulseSchema = z.object({ v, seq: z.number() });

/** `seq` is the index's sequence once the request's changes are in it. */
export const registryReplySchema = z.object({
  v,
  error: errorInfoSchema.optional(),
  seq: z.number().default(0),
  result: z.unknown().optional(),
});

/** Asks the agents that offer any of `tags` for their cards. Unless `everyone`, those in the index stay quiet. */
export const discoverySchema = z.object({ v, tags: z.array(z.string()), everyone: z.boolean() });
