// What two meshes say to each other. The other side is not trusted, so every field has a limit, and none names a
// caller, a tenant, a parent or an agent. Any request about a task may be sent again.
import { z } from "zod";
import { capabilitySchema } from "./card.js";
import { errorInfoSchema, ReachError } from "./errors.js";
import { tagSchema } from "./names.js";
import { workOptionsSchema } from "./options.js";
import { Payload } from "./payload.js";

const YEAR = 365 * 86_400_000;

/** The sender's own id for the work. The receiver derives another from it. */
const id = z.string().regex(/^[\w-]{1,64}$/);
const count = z.int().min(0);
const ms = z
  .number()
  .min(1)
  .transform((given) => Math.min(Math.ceil(given), YEAR));
const questionId = z.string().max(128);
const usage = z.record(z.string().regex(/^((in|out)put_)?tokens$|^[A-Z]{3}$/), z.number().min(0).max(1e15));
const error = errorInfoSchema.extend({ retry_after_ms: z.number().min(0).catch(0).optional() });

/** Names a delegation tree in every mesh that it spreads to. No local tree has such a name. */
export const SHARED_ROOT = /^shared_[0-9a-f]{32}$/;

const work = z.object({
  id,
  capability: tagSchema,
  requires: z.array(tagSchema).max(64),
  attributes: workOptionsSchema.shape.attributes,
  session: id.optional(),
  priority: z.int().min(1).max(10),
  timeout: ms,
  traceparent: z.string().max(128),
  path: z.array(z.string().max(128)).max(1000).optional(),
  root: z.string().regex(SHARED_ROOT).optional(),
});
export type CrossingWork = z.output<typeof work>;

/** The payloads are the chunks, then the questions, then the result. */
const progress = z.object({
  /** Where the next `follow_task` takes up. */
  cursor: z.string().max(64),
  chunks: count,
  questions: z.array(questionId).max(1000).default([]),
  /** All that the work has used so far. */
  usage: usage.optional(),
  end: z.object({ error: error.optional() }).optional(),
});
export type Progress = z.output<typeof progress>;

const nothing = z.object({});

/** Each verb's request and reply. */
export const BRIDGE_VERBS = {
  /** The heartbeat. `offers` comes only if they differ from the `edition` that the asker has. */
  hello: [
    z.object({ edition: z.string().max(64) }),
    z.object({
      ready: z.boolean(),
      edition: z.string().max(64),
      offers: z.array(capabilitySchema).max(2000).optional(),
    }),
  ],
  call: [z.object({ delivery: id, stream: z.boolean(), work }), progress],
  follow_call: [z.object({ id }), progress],
  cancel_call: [z.object({ id }), nothing],
  /** `failure` names the record with which an earlier run of the task failed, and is 0 if there is none. */
  inspect: [z.object({ id }), z.object({ failure: count, usage: usage.optional() })],
  /** Makes the task if it is not there, and runs it again if it still stands at `failure`. */
  submit: [z.object({ work, ttl: ms.optional(), failure: count }), nothing],
  follow_task: [z.object({ id, cursor: z.string().max(64) }), progress],
  answer: [z.object({ id, question: questionId }), nothing],
  cancel_task: [z.object({ id }), nothing],
} as const;

export type Verb = keyof typeof BRIDGE_VERBS;
export type RequestOf<V extends Verb> = z.output<(typeof BRIDGE_VERBS)[V][0]>;
export type ReplyOf<V extends Verb> = z.output<(typeof BRIDGE_VERBS)[V][1]>;

export interface Message<Body> {
  body: Body;
  payloads: Payload[];
}

/** A `follow` with no news is answered after this long. */
export const FOLLOW_HOLD = 10_000;
/** A `follow` takes no more chunks once it has this much. */
export const BATCH_LENGTH = 128 * 1024;

const headSchema = z.object({ v: z.literal(1), body: z.unknown().optional(), error: error.optional() });

/** A line of JSON, then a line for each payload. */
export function encodeMessage(message: Message<unknown> | ReachError): Buffer {
  if (message instanceof ReachError) return Buffer.from(JSON.stringify({ v: 1, error: message }));
  const head = JSON.stringify({ v: 1, body: message.body });
  return Buffer.from([head, ...message.payloads.map(({ line }) => line)].join("\n"));
}

/** Throws the error that the message carries, or INVALID_INPUT if it is malformed. */
export function decodeMessage<Body>(schema: z.ZodType<Body>, bytes: Buffer): Message<Body> {
  const [first = "", ...lines] = bytes.toString().split("\n");
  try {
    const head = headSchema.parse(JSON.parse(first));
    if (head.error) throw ReachError.fromInfo(head.error);
    return { body: schema.parse(head.body), payloads: lines.map(checkPayload) };
  } catch (cause) {
    if (cause instanceof ReachError) throw cause;
    const problem = cause instanceof z.ZodError ? z.prettifyError(cause) : "It is not in the bridge's format.";
    const fix = "Run the same version of agent-reach in both meshes.";
    throw new ReachError("INVALID_INPUT", `A message between the meshes cannot be read. ${problem} ${fix}`, { cause });
  }
}

/** Unchecked, a line could name an object in this mesh's store. */
function checkPayload(line: string): Payload {
  const raw = Payload.fromLine(line).raw;
  if (!raw) return Payload.fromJson(line);
  return Payload.fromBytes(
    raw.bytes,
    z
      .string()
      .regex(/^[ -~]{0,256}$/)
      .parse(raw.contentType),
  );
}
