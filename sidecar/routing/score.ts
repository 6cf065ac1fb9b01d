// A score is a weighted product of four factors, kept as a sum of logarithms. A weighted sum would need each factor
// scaled to 0..1, and could then no longer tell "5× slower" from "a little slower".
import type { Candidate } from "./field.js";
import type { Profile } from "./profiles.js";

/** Differences in latency well under this are noise, not a property of the agent. */
const LATENCY_FLOOR = 5;
/** An agent that was never measured is taken to be faster than the rest, or it might never be tried. */
const OPTIMISM = 0.5;
const LOWEST_SUCCESS = 0.01;

/** How many run times a new piece of work can expect to take, with `load` pieces there before it. */
function slowdown(load: number, capacity: number): number {
  const waiting = Math.max(0, load + 1 - capacity);
  return 1 + 0.25 * Math.min(load, 1) + (load + waiting) / capacity;
}

/** The logarithm of the inverse of the score: lower is better. `blur` scales the latency. */
export function costOf(candidate: Candidate, profile: Profile, load: number, now: number, blur = 1): number {
  const success = candidate.vitals.successRate(now);
  const { latency } = candidate;
  const ms = latency.estimate(now) * (latency.isMeasured ? 1 : OPTIMISM);
  let cost = profile.latency * Math.log((ms + LATENCY_FLOOR) * blur);
  if (load > 0) cost += profile.load * Math.log(slowdown(load, candidate.capacity));
  if (success < 1) cost -= profile.success * Math.log(Math.max(success, LOWEST_SUCCESS));
  if (candidate.match < 1) cost -= profile.match * Math.log(candidate.match);
  return cost;
}

const round = (value: number): number => Number(value.toPrecision(4));

/** Each factor's raw value, and its score from 0 to 1. `fastest` is the lowest latency among the rivals. */
export function factorsOf(candidate: Candidate, profile: Profile, load: number, now: number, fastest: number) {
  const latency = candidate.latency.estimate(now);
  const success = candidate.vitals.successRate(now);
  const factor = (value: number, score: number, weight: number) => ({
    value: round(value),
    score: round(score),
    weight,
  });
  const factors = {
    match: factor(candidate.match, candidate.match, profile.match),
    load: factor(load, 1 / slowdown(load, candidate.capacity), profile.load),
    success: factor(success, Math.max(success, LOWEST_SUCCESS), profile.success),
    latency: factor(latency, (fastest + LATENCY_FLOOR) / (latency + LATENCY_FLOOR), profile.latency),
  };
  const score = Object.values(factors).reduce((product, each) => product * each.score ** each.weight, 1);
  // For an agent that was never measured, the score rests on what is usual for the capability.
  const value = candidate.latency.isMeasured ? factors.latency.value : null;
  return { factors: { ...factors, latency: { ...factors.latency, value } }, score: round(score) };
}
