import { fstatSync } from "node:fs";
import { z } from "zod";
import { parseInput, ReachError } from "../../protocol/errors.js";
import { type WorkOptions, workOptionsSchema } from "../../protocol/options.js";
import { MAX_PAYLOAD_BYTES, Payload, payloadTooLarge } from "../../protocol/payload.js";
import { readTrace, type TraceContext } from "../../protocol/trace.js";
import { readText } from "../read-text.js";
import type { WorkFlags } from "./flags.js";

const attributeSchema = z
  .string()
  .regex(/^[^=]+=/, "write it as name=value, such as region=south")
  .transform((text) => [text.slice(0, text.indexOf("=")), text.slice(text.indexOf("=") + 1)] as const);

/** Checks everything that the user typed, before anything connects. */
export async function readRequest(
  payload: string | undefined,
  { json: _json, attr, idempotencyKey, traceId, traceparent, ...sameNames }: WorkFlags,
): Promise<{ input: Payload; options: WorkOptions; trace: TraceContext | undefined }> {
  const attributes =
    attr && Object.fromEntries(attr.map((text) => parseInput(attributeSchema, text, `--attr ${text}`)));
  const options = parseInput(
    workOptionsSchema,
    { ...sameNames, attributes, idempotency_key: idempotencyKey },
    "The options",
  );
  return { input: await readPayload(payload), options, trace: readTrace(traceparent, traceId) };
}

/** JSON, `@file` or `-`. With no argument it is what is piped in, and else null. */
export async function readPayload(argument: string | undefined, what = "The payload"): Promise<Payload> {
  if (argument === undefined) return isPipedIn() ? readPayload("-", what) : Payload.NULL;
  if (argument === "-" || argument.startsWith("@")) {
    const path = argument.replace(/^@/, "");
    return Payload.fromJson(await readText(path, MAX_PAYLOAD_BYTES, payloadTooLarge), path === "-" ? what : path);
  }
  try {
    return Payload.fromJson(argument, what);
  } catch (error) {
    if (!(error instanceof ReachError) || error.code !== "INVALID_INPUT") throw error;
    const hint = `In a shell, put it in single quotes. Text alone is '"hello"', and a file is @name.json.`;
    throw new ReachError(error.code, `${error.message} ${hint}`);
  }
}

function isPipedIn(): boolean {
  const input = fstatSync(0);
  return input.isFIFO() || input.isFile();
}
