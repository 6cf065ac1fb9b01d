import type { z } from "zod";
import { documentTooLarge, MAX_DOCUMENT_BYTES, type ParsedDocument, parseDocument } from "../protocol/document.js";
import { readText } from "./read-text.js";

/** Reads a YAML or JSON file. This module loads the YAML parser, so commands import it inside their action. */
export async function readDocument<T>(schema: z.ZodType<T>, path: string): Promise<ParsedDocument<T>> {
  const text = await readText(path, MAX_DOCUMENT_BYTES, () => documentTooLarge(path));
  return parseDocument(schema, text, path);
}
