import { z } from "zod";
import { positiveDurationSchema } from "./duration.js";

const whole = z.coerce.number().int().min(1);

/** Settings that every member must agree on. They are stored with the task stream. Durations are in milliseconds. */
export const settingsSchema = z.strictObject({
  heartbeat: positiveDurationSchema.default(5000),
  unhealthy_after: positiveDurationSchema.default(30_000),
  lease: positiveDurationSchema.default(10_000),
  retention: positiveDurationSchema.default(7 * 86_400_000),
  timeout: positiveDurationSchema.default(300_000),
  max_depth: whole.default(16),
  max_descendants: whole.default(10_000),
  /** Where webhooks may go: `host`, `host:port` or `*.example.com`, with commas between. */
  callback_hosts: z
    .string()
    .transform((list) =>
      list
        .toLowerCase()
        .split(/[\s,]+/)
        .filter(Boolean),
    )
    .default([]),
  replicas: whole.max(5).default(1),
});
export type Settings = z.output<typeof settingsSchema>;

/** Settings as people write them, such as `{ lease: "2s" }`. */
export type SettingsText = Partial<Record<keyof Settings, string>>;
