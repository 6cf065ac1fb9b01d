import { z } from "zod";
import { durationSchema } from "../protocol/duration.js";
import { parseInput } from "../protocol/errors.js";

const httpUrl = z.url({ protocol: /^https?$/, error: "must be an http or https URL" });

const flagsSchema = z.object({
  port: z.number(),
  host: z.string().min(1, "must be an address, such as 127.0.0.1"),
  reportUrl: z.preprocess((text) => text || undefined, httpUrl.optional()),
  allowHost: z.array(z.string()).optional(),
  allowOrigin: z.array(httpUrl.transform((url) => new URL(url).origin)).optional(),
  grace: durationSchema,
  stopWithStdin: z.boolean().optional(),
  check: z.boolean().optional(),
});

/** The options of `agent-reach sidecar`. */
export function readFlags(flags: unknown) {
  const { allowHost: allowHosts, allowOrigin: allowOrigins, ...rest } = parseInput(flagsSchema, flags, "The options");
  return { ...rest, allowHosts, allowOrigins };
}
