import type { MsgHdrs } from "@nats-io/transport-node";
import { parseInput, ReachError } from "../../../protocol/errors.js";
import { payloadFromBody } from "../../../protocol/http-text.js";
import { meshId } from "../../../protocol/names.js";
import { type WorkOptions, workOptionsSchema } from "../../../protocol/options.js";
import { Payload } from "../../../protocol/payload.js";
import { fromSubject } from "../../../protocol/subjects.js";
import { readTrace } from "../../../protocol/trace.js";
import type { Origin } from "../../requests.js";
import { LIST_OPTIONS } from "../list-options.js";

/** Whoever writes to the public subjects inside the mesh's account holds operator credentials. */
const OPERATOR = meshId("operator", "nats");

interface Message {
  subject: string;
  headers?: MsgHdrs;
  data: Uint8Array;
}

/** The broker, not the client, puts the client's name in the subject. `tail` is what follows the verb. */
export function readSubject(subject: string): { caller: string; tail: string } {
  const [, second, ...rest] = subject.split(".");
  if (second !== "client") return { caller: OPERATOR, tail: fromSubject(rest.join(".")) };
  return { caller: meshId("client", fromSubject(rest[0] ?? "")), tail: fromSubject(rest.slice(2).join(".")) };
}

/** NATS matches header names by case, but people do not type them so. */
export function headerValues({ headers }: Message): Map<string, string[]> {
  const all = new Map<string, string[]>();
  for (const [name, values] of headers ?? []) {
    all.set(name.toLowerCase(), [...(all.get(name.toLowerCase()) ?? []), ...values]);
  }
  return all;
}

export function originOf(message: Message): Origin {
  const all = headerValues(message);
  const trace = readTrace(all.get("traceparent")?.[0], (all.get("x-trace-id") ?? all.get("reach-trace-id"))?.[0]);
  return { caller: readSubject(message.subject).caller, trace };
}

export const bytesOf = ({ data }: Message): Buffer => Buffer.from(data.buffer, data.byteOffset, data.length);

export const payloadOf = (message: Message): Payload => payloadFromBody(bytesOf(message));

/** `Reach-Idempotency-Key` is the option `idempotency_key`, and so on. */
export function optionsOf(message: Message): WorkOptions {
  const given = new Map<string, unknown>();
  for (const [name, values] of headerValues(message)) {
    if (name === "reach-trace-id" || (!name.startsWith("reach-") && name !== "idempotency-key")) continue;
    if (name === "reach-parent") {
      throw new ReachError("FORBIDDEN", "A NATS client holds no work to nest in. Remove the Reach-Parent header.");
    }
    const option = name.replace(/^reach-/, "").replaceAll("-", "_");
    if (!LIST_OPTIONS.has(option) && new Set([...values, given.get(option) ?? values[0]]).size > 1) {
      throw new ReachError("INVALID_INPUT", `The header ${name} is given twice, with different values. Remove one.`);
    }
    if (option === "attributes") given.set(option, Payload.fromJson(values[0] ?? "", "Reach-Attributes").value);
    else given.set(option, LIST_OPTIONS.has(option) ? values : values[0]);
  }
  return parseInput(workOptionsSchema, Object.fromEntries(given), "The Reach-* headers");
}
