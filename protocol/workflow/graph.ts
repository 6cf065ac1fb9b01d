/** `needs[n]` lists the steps that step `n` needs. Gives the steps in an order that can run, or else one cycle. */
export function sortSteps(needs: number[][]): { order: number[]; dependants: number[][]; cycle?: number[] } {
  const dependants = needs.map((): number[] => []);
  for (const [step, needed] of needs.entries()) for (const one of needed) dependants[one]?.push(step);
  const unmet = needs.map((needed) => needed.length);
  const order = unmet.flatMap((count, step) => (count === 0 ? step : []));
  for (const step of order) {
    for (const next of dependants[step] ?? []) {
      unmet[next] = (unmet[next] ?? 0) - 1;
      if (unmet[next] === 0) order.push(next);
    }
  }
  if (order.length === needs.length) return { order, dependants };

  // Every step that is left needs another that is left, so following them must come round.
  const walk = new Set<number>();
  let step = unmet.findIndex((count) => count > 0);
  for (; !walk.has(step); step = needs[step]?.find((one) => unmet[one]) ?? step) walk.add(step);
  const path = [...walk];
  return { order, dependants, cycle: [...path.slice(path.indexOf(step)), step] };
}

/** For each step, one bit for every step that finishes before it. */
export function upstreamOf(needs: number[][], order: number[]): bigint[] {
  const upstream = needs.map(() => 0n);
  for (const step of order) {
    upstream[step] = (needs[step] ?? []).reduce((bits, one) => bits | (upstream[one] ?? 0n) | (1n << BigInt(one)), 0n);
  }
  return upstream;
}
