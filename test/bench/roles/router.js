// The router is not a public export, so this bundles it with the harness that its tests use.
import { fileURLToPath } from "node:url";
import { build } from "rolldown";

const input = fileURLToPath(new URL("../../routing/simulation.ts", import.meta.url));
const bundle = new URL("../node_modules/.cache/simulation.mjs", import.meta.url);

/** Nine cards in ten offer the tag, under four constraints and in two versions. */
function fieldsOf(n) {
  const constraints = [`text_length<=${1000 * (1 + (n % 4))}`];
  return {
    version: n % 5 === 0 ? "v2" : "v1",
    offers: n % 10 === 9 ? [`own.${n}`] : [{ name: "work", constraints }, `own.${n}`],
  };
}

export default async function ({ cards, payload }) {
  await build({ input, platform: "node", external: /^[^./]/, output: { file: fileURLToPath(bundle) } });
  const { cardOf, requestOf, simulate } = await import(bundle);
  const { router, clock } = simulate(Array.from({ length: cards }, (_, n) => cardOf(`work:pool:${n}`, fieldsOf(n))));
  return {
    /** Each decision parses a new payload for the constraints, and is followed by the bookkeeping of its call. */
    microseconds({ seconds }) {
      const text = "x".repeat(payload);
      const start = performance.now();
      let decisions = 0;
      while (performance.now() - start < seconds * 1000) {
        for (let n = 0; n < 1000; n++, decisions++) {
          const { card, capability } = router.forCall(requestOf("work", {}, { text }));
          router.sent(card);
          clock.now += 0.01;
          router.settled(card, "ok", 20 + (n % 7), n % 3, capability.name);
        }
      }
      return (1000 * (performance.now() - start)) / decisions;
    },
  };
}
