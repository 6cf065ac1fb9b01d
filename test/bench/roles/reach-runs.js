import { connect } from "../../../dist/index.js";
import { echoLoad } from "../lib/load.js";
import { median } from "../lib/statistics.js";

const $ = (expression) => `\${${expression}}`;
const echo = (input, needs) => ({ capability: "echo", input: $(input), needs });

const JOIN = {
  steps: {
    a: echo("input"),
    b: echo("input"),
    join: { ...echo("", ["a", "b"]), input: { n: $("steps.a.n"), text: $("steps.b.text") } },
  },
  output: $("steps.join"),
};

/** Step `n` of each shape. */
const SHAPES = {
  chain: (n) => (n === 0 ? echo("input") : echo(`steps.s${n - 1}`, `s${n - 1}`)),
  "fan-out": () => echo("input"),
};

export default async function ({ payload: bytes }) {
  const mesh = await connect();
  const input = "x".repeat(bytes - 2);
  let runs = 0;

  async function time(shape, length) {
    const steps = Object.fromEntries(Array.from({ length }, (_, n) => [`s${n}`, SHAPES[shape](n)]));
    const start = performance.now();
    // A new name each time, so that checking the definition is measured too.
    const results = Object.values(await (await mesh.run({ name: `run-${runs++}`, steps }, input)).result());
    if (results.length !== length || results.some((result) => result !== input))
      throw new Error("A step's result is wrong.");
    return performance.now() - start;
  }

  return {
    ...echoLoad(bytes, async (payload) => (await mesh.run(JOIN, payload)).result()),
    async growth({ shape }) {
      const short = median([await time(shape, 100), await time(shape, 100), await time(shape, 100)]);
      return (await time(shape, 1000)) / short;
    },
  };
}
