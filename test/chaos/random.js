import { createHash } from "node:crypto";

/** A stream of choices that depends only on `names`. */
export function seeded(...names) {
  let count = 0;
  const fraction = () => createHash("sha1").update(`${names} ${count++}`).digest().readUInt32BE() / 2 ** 32;
  return {
    chance: (share) => fraction() < share,
    between: (least, most) => Math.round(least + fraction() * (most - least)),
    pick: (list) => list[Math.floor(fraction() * list.length)],
  };
}
