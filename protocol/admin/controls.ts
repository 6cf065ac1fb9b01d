import { z } from "zod";
import type { Card } from "../card.js";
import type { Catalog } from "../catalog.js";
import { ReachError } from "../errors.js";
import { type Change, entryOf } from "../index-entries.js";
import { covers, exactTagSchema, isIdPart, serviceOf } from "../names.js";
import { nearestTags, quoted } from "../similar-tags.js";
import { defineVerb } from "./verb.js";

const idOf = (lengths: number[], form: string) =>
  z
    .string()
    .trim()
    .refine((id) => lengths.includes(id.split(":").length) && id.split(":").every(isIdPart), `must be ${form}`);

export const serviceSchema = idOf([2], "type:domain, such as writer:content");
const targetSchema = idOf([2, 3], "an agent id such as writer:content:prod-01, or type:domain for all its instances");

const WEIGHT_FORM = "must be a number from 0 to 1000000";
export const weightsSchema = z.strictObject({
  service: serviceSchema,
  /** By version. Null goes back to the manifest's weight. */
  weights: z
    .record(z.string().min(1).max(128), z.number(WEIGHT_FORM).min(0, WEIGHT_FORM).max(1e6, WEIGHT_FORM).nullable())
    .default({}),
  /** Whether to drop the service's other overrides. */
  reset: z.boolean().default(false),
});
export const drainSchema = z.strictObject({ target: targetSchema });
/** A drain with `until`, on the broker's clock, ends by itself. A resume with it lifts only that drain. */
const timedDrainSchema = drainSchema.extend({ until: z.number().optional() });
export const pinSchema = z.strictObject({
  capability: exactTagSchema,
  target: targetSchema,
  strict: z.boolean().default(false),
});

const cardsOf = (target: string, catalog: Catalog): Card[] =>
  [...catalog.all("agent").values()].filter((card) => covers(target, card.agent_id));

/** A slip in a name would otherwise be stored and do nothing. */
function checkKnown(target: string, catalog: Catalog): void {
  const ids = [...catalog.all("agent").keys(), ...catalog.all("archive").keys()];
  if (ids.some((id) => covers(target, id))) return;
  const nearest = quoted(nearestTags(target, new Set(target.split(":").length === 2 ? ids.map(serviceOf) : ids)));
  const hint = nearest ? `The nearest are ${nearest}.` : "Start it first.";
  throw new ReachError("NOT_FOUND", `No agent ${target} has joined this mesh. ${hint}`);
}

export interface VersionShare {
  version: string;
  weight: number;
  source: "operator" | "manifest";
  /** Primary instances that take work. */
  instances: number;
  /** Of the service's work, now. A version with no instance gets none. */
  percent: number;
}

function overridesOf(service: string, catalog: Catalog): Map<string, number> {
  const own = [...catalog.all("weight").values()].filter((each) => each.service === service);
  return new Map(own.map(({ version, weight }) => [version, weight]));
}

/** How a service's work is split among its versions. */
export function sharesOf(service: string, cards: Card[], catalog: Catalog, overrides = overridesOf(service, catalog)) {
  const members = cards.filter((card) => covers(service, card.agent_id));
  const ready = members.filter((card) => card.status === "active" && !catalog.isDrained(card.agent_id));
  const serving = ready.some(({ tier }) => tier === "primary") ? ready.filter(({ tier }) => tier === "primary") : ready;
  const versions = [...new Set([...members.map(({ version }) => version), ...overrides.keys()])]
    .sort()
    .map((version) => {
      const own = members.filter((card) => card.version === version);
      const weight = overrides.get(version) ?? Math.max(...own.map((card) => card.weight));
      const instances = serving.filter((card) => card.version === version).length;
      return { version, weight, source: overrides.has(version) ? "operator" : "manifest", instances } as const;
    });
  const total = versions.reduce((sum, { weight, instances }) => sum + (instances > 0 ? weight : 0), 0);
  return versions.map(
    (each): VersionShare => ({
      ...each,
      percent: each.instances > 0 && total > 0 ? Math.round((1000 * each.weight) / total) / 10 : 0,
    }),
  );
}

export const weight = defineVerb("The weights", weightsSchema, ({ service, weights, reset }, catalog) => {
  const before = overridesOf(service, catalog);
  if (before.size === 0) checkKnown(service, catalog);
  const after = new Map(reset ? [] : before);
  for (const [version, weight] of Object.entries(weights)) {
    if (weight === null) after.delete(version);
    else after.set(version, weight);
  }
  const changes: Change[] = [
    ...Array.from(after, ([version, weight]) => entryOf("weight", { v: 1, service, version, weight })),
    ...[...before.keys()]
      .filter((version) => !after.has(version))
      .map((version): Change => ({ kind: "weight", name: `${service}:${version}` })),
  ];
  // A version is raised before another is lowered, so the service is never left with none that takes work.
  changes.sort((a, b) => Number(isZero(a)) - Number(isZero(b)));
  const versions = sharesOf(service, cardsOf(service, catalog), catalog, after);
  const warnings = versions
    .filter(({ version, instances, weight }) => version in weights && instances === 0 && weight > 0)
    .map(({ version }) => `No instance of ${service} takes work as "${version}". Its weight applies once one does.`);
  if (versions.every(({ percent }) => percent === 0)) warnings.push(`No version of ${service} takes work now.`);
  return { changes, result: { service, versions, warnings } };
});

const isZero = (change: Change): boolean => change.kind === "weight" && change.value?.weight === 0;

const idsOf = (target: string, catalog: Catalog) =>
  cardsOf(target, catalog)
    .map((card) => card.agent_id)
    .sort();

export const drain = defineVerb("The request", timedDrainSchema, ({ target, until }, catalog) => {
  checkKnown(target, catalog);
  // Two drills at once could each drain the other's only stand-in.
  const other = [...catalog.all("drain").values()].find((one) => one.until !== undefined || one.target === target);
  if (until !== undefined && other && (other.target !== target || other.until !== until)) {
    throw new ReachError("CONFLICT", `${other.target} is drained at the moment. Try again once it is resumed.`);
  }
  const changes = [entryOf("drain", { v: 1, target, until })];
  return { changes, result: { target, agents: idsOf(target, catalog) } };
});

export const resume = defineVerb("The request", timedDrainSchema, ({ target, until }, catalog) => {
  const service = serviceOf(target);
  if (until === undefined && catalog.get("drain", service)) {
    throw new ReachError("CONFLICT", `All of ${service} is drained. Resume ${service}, then drain single instances.`);
  }
  const drained = [...catalog.all("drain").values()]
    .filter((one) => covers(target, one.target) && (until === undefined || one.until === until))
    .map((one) => one.target);
  if (drained.length === 0) checkKnown(target, catalog);
  const warnings = cardsOf(target, catalog)
    .filter(({ status }) => status !== "active")
    .map(({ agent_id, status }) => `${agent_id} still takes no work, because it says itself that it is ${status}.`);
  const changes = drained.map((name): Change => ({ kind: "drain", name }));
  return { changes, result: { target, agents: idsOf(target, catalog), warnings } };
});

export const pin = defineVerb("The route", pinSchema, ({ capability: name, target, strict }, catalog) => {
  checkKnown(target, catalog);
  const capability = catalog.canonical(name);
  const cards = cardsOf(target, catalog);
  const offered = new Set(cards.flatMap((card) => card.capabilities.map((offer) => catalog.canonical(offer.name))));
  if (cards.length > 0 && !offered.has(capability) && !catalog.get("intent", capability)) {
    const detail = `${target} does not offer "${capability}". It offers ${quoted(offered) || "nothing"}.`;
    throw new ReachError("INVALID_INPUT", detail);
  }
  const warnings = cards.length === 0 ? [`${target} is not online. The route applies once it is.`] : [];
  const route = { capability, target, strict };
  return { changes: [entryOf("pin", { v: 1, ...route })], result: { ...route, warnings } };
});

export const unpin = defineVerb("The request", pinSchema.pick({ capability: true }), ({ capability }, catalog) => {
  const pinned = catalog.namesOf(capability).filter((name) => catalog.get("pin", name));
  if (pinned.length === 0) {
    throw new ReachError("NOT_FOUND", `"${capability}" is not pinned. \`agent-reach pin\` lists the static routes.`);
  }
  return { changes: pinned.map((name): Change => ({ kind: "pin", name })), result: { capability } };
});
