import { createReadStream } from "node:fs";
import { messageOf, ReachError } from "../protocol/errors.js";

/** Reads a UTF-8 file, or standard input for `-`. It stops reading as soon as `limit` bytes are passed. */
export async function readText(path: string, limit: number, tooLarge: () => ReachError): Promise<string> {
  const name = path === "-" ? "The standard input" : path;
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      length += chunk.length;
      if (length > limit) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw new ReachError("INVALID_INPUT", `${name} cannot be read (${messageOf(error)}). Check the path.`);
  }
  if (length > limit) throw tooLarge();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw new ReachError("INVALID_INPUT", `${name} is not UTF-8 text. Save it again with the encoding UTF-8.`);
  }
}
