import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { z } from "zod";
import { documentTooLarge, MAX_DOCUMENT_BYTES, type ParsedDocument, parseDocument } from "../protocol/document.js";
import { messageOf, ReachError } from "../protocol/errors.js";

/** Reads a YAML or JSON file. This module loads the YAML parser, so commands import it inside their action. */
export async function readDocument<T>(schema: z.ZodType<T>, path: string): Promise<ParsedDocument<T>> {
  const bytes = await buffer(createReadStream(path, { end: MAX_DOCUMENT_BYTES })).catch((error: unknown) => {
    throw new ReachError("INVALID_INPUT", `${path} cannot be read (${messageOf(error)}). Check the path.`);
  });
  if (bytes.length > MAX_DOCUMENT_BYTES) throw documentTooLarge(path);
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new ReachError("INVALID_INPUT", `${path} is not UTF-8 text. Save it again with the encoding UTF-8.`);
  }
  return parseDocument(schema, text, path);
}
