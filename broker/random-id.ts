import { randomBytes } from "node:crypto";

let pool = "";
let used = 0;

/** Random hex digits. They are drawn in bulk, because every call needs some. */
export function randomId(length = 32): string {
  if (used + length > pool.length) {
    pool = randomBytes(8192).toString("hex");
    used = 0;
  }
  used += length;
  return pool.slice(used - length, used);
}
