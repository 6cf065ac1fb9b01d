import { digest } from "../../../protocol/names.js";
import type { Offering } from "../offerings.js";

/** The strictest rule among model providers is 64 of these characters, and no dot. */
const MAX_LENGTH = 64;
const PLAIN_WORD = /^[a-z0-9-]+(?:_[a-z0-9-]+)*$/;

/**
 * A legal tool name that depends on nothing but the offering, so it is the same on every gateway and for ever.
 * Tags have no capitals, so names with one cannot clash with a tag that is its own name.
 */
export function toolNameOf({ kind, name }: Pick<Offering, "kind" | "name">): string {
  const head = kind === "workflow" ? "Run_" : "";
  const words = name.split(".");
  const plain = head + words.join("__");
  if (plain.length <= MAX_LENGTH && words.every((word) => PLAIN_WORD.test(word))) return plain;
  const hint = (name.toLowerCase().match(/[a-z0-9]+/g) ?? ["tool"]).join("_").slice(0, 40);
  return `${head}${hint}_X${digest(name).slice(0, 12)}`;
}
