declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

export const keepsNumbersExact = "rawJSON" in JSON;

/** A number that a double would change, such as a 64-bit id, stays as written, and `JSON.stringify` writes it back so. */
export const parseExact = (text: string): unknown =>
  JSON.parse(text, (_key, value: unknown, context?: { source: string }) =>
    typeof value === "number" && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value,
  );

export const pretty = (value: unknown): string => JSON.stringify(value, null, 2);

/** Why `text` is not JSON, if it is not. */
export function jsonMistake(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return error instanceof Error ? error.message : String(error);
  }
}
