import { Part } from "@a2a-js/sdk";
import { z } from "zod";
import { Payload } from "../../protocol/payload.js";
import { maskedValueOf, payloadOfMasked } from "./masked-integers.js";

// How payloads and A2A parts stand for each other, the same in both directions.

const partSchema = z.union([
  z.looseObject({ text: z.string() }),
  z.looseObject({ raw: z.string() }),
  z.looseObject({ url: z.string() }),
  z.looseObject({ data: z.unknown().refine((data) => data != null) }),
]);
const partsSchema = z.strictObject({ parts: z.array(partSchema).min(1) });

export const textPart = (text: string): Part => Part.fromJSON({ text });

/** The text of parts that are all text. */
export function textOf(parts: Part[]): string | undefined {
  const texts = parts.flatMap(({ content }) => (content?.$case === "text" ? [content.value] : []));
  return texts.length === parts.length ? texts.join("") : undefined;
}

/** `textOnly`: the reader takes no data parts, so it gets JSON as text. */
export function partsOf(payload: Payload, textOnly = false): Part[] {
  const { text, raw } = payload;
  if (text !== undefined) return [textPart(text)];
  if (raw) return [Part.fromJSON({ raw: raw.bytes.toString("base64"), mediaType: raw.contentType })];
  const value = maskedValueOf(payload);
  const spelledOut = partsSchema.safeParse(value).data;
  if (spelledOut) return spelledOut.parts.map((part) => Part.fromJSON(part));
  // A data part cannot hold null.
  if (value === null) return [textPart("")];
  return [textOnly ? textPart(payload.json) : Part.fromJSON({ data: value, mediaType: "application/json" })];
}

export function payloadOfParts(parts: Part[]): Payload {
  const [first] = parts;
  if (!first) return Payload.NULL;
  const text = textOf(parts);
  if (text !== undefined) return Payload.fromValue(text);
  if (parts.length === 1 && first.content?.$case === "data") return payloadOfMasked(first.content.value);
  return payloadOfMasked({ parts: parts.map((part) => Part.toJSON(part)) });
}
