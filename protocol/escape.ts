import { isUtf8 } from "node:buffer";

/** Writes each UTF-8 byte as `sign` and two hex digits. */
export const hexEncode = (text: string, sign: string): string =>
  Buffer.from(text).toString("hex").toUpperCase().replace(/../g, `${sign}$&`);

export const percentEncode = (text: string): string => hexEncode(text, "%");

/** Escapes that are not UTF-8 were never ours, and are kept: decoding them would make different texts equal. */
export const percentDecode = (text: string): string =>
  text.replace(/(?:%[0-9a-f]{2})+/gi, (run) => {
    const bytes = Buffer.from(run.replaceAll("%", ""), "hex");
    return isUtf8(bytes) ? bytes.toString() : run;
  });
