import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "../../broker/log.js";
import { messageOf, ReachError } from "../../protocol/errors.js";
import { type JsonSchema, validatorFor } from "../../protocol/json-schema.js";
import { type Manifest, type Offer, offersOf } from "../../protocol/manifest.js";
import { exactTagSchema, normalizeTag } from "../../protocol/names.js";
import { fits, fitsAny } from "../../protocol/pattern.js";
import type { Link } from "./link.js";

/** An A2A agent or an MCP server says itself what it offers, so its manifest may leave out even the id. */
export type AdaptedManifest = Omit<Manifest, "agent_id"> & {
  agent_id?: string;
  /** Where an MCP server's command runs. */
  cwd?: string;
};

export interface Adapted {
  /** Complete, with everything that the agent offers. */
  manifest: Manifest;
  link: Link;
}

/** A skill or a tool. */
export interface Found {
  name: string;
  description?: string;
  input_schema?: JsonSchema;
  output_schema?: JsonSchema;
}

/** Programs that start together do not start in order. */
const START_PATIENCE = 15_000;
const MAX_DESCRIPTION = 4000;

/** Connects to the agent that `a2a` or `mcp` names. Each protocol's SDK is loaded only here. */
export async function adapt(manifest: AdaptedManifest, log: Logger, patience = START_PATIENCE): Promise<Adapted> {
  const open = manifest.a2a ? (await import("./a2a.js")).openA2a : (await import("./mcp.js")).openMcp;
  const deadline = performance.now() + patience;
  for (let first = true; ; first = false) {
    try {
      return await open(manifest, log);
    } catch (error) {
      const absent = error instanceof ReachError && error.code === "AGENT_UNAVAILABLE";
      if (!absent || performance.now() >= deadline) throw error;
      if (first) log.warn(`${error.message} Waiting for it.`);
      await sleep(250);
    }
  }
}

/** Applies `allow`, `prefix` and the manifest's own terms to what an agent offers. Returns each item by its tag. */
export function chooseOffers<Item extends Found>(
  declared: AdaptedManifest,
  agent: { name?: string; description?: string; noun: "skill" | "tool"; items: Item[] },
  log: Logger,
): { manifest: Manifest; byTag: Map<string, Item> } {
  const { noun, items } = agent;
  const refuse = (problem: string) => {
    const all = items.map(({ name }) => name).join(", ") || "none";
    return new ReachError("INVALID_INPUT", `${problem} The agent's ${noun}s: ${all}.`);
  };
  const allow = (declared.allow ?? ["*"]).map(normalizeTag);
  const idle = allow.find((pattern) => !items.some(({ name }) => fits(pattern, normalizeTag(name))));
  if (idle) throw refuse(declared.allow ? `allow: "${idle}" matches no ${noun}.` : "There is nothing to offer.");

  const terms = new Map(offersOf(declared).map(({ offer }) => [offer.name, offer]));
  const byTag = new Map<string, Item>();
  const capabilities: Offer[] = [];
  for (const item of items.filter(({ name }) => fitsAny(allow, normalizeTag(name)))) {
    const name = exactTagSchema.safeParse(declared.prefix ? `${declared.prefix}.${item.name}` : item.name).data;
    if (!name) throw refuse(`The ${noun} "${item.name}" cannot be a capability's name. Leave it out with allow.`);
    if (byTag.has(name))
      throw refuse(`Two ${noun}s would both be "${name}". Rename one, or leave both out with allow.`);
    byTag.set(name, item);
    const own = terms.get(name);
    capabilities.push({
      constraints: [],
      preemptible: false,
      ...own,
      name,
      description: own?.description ?? (item.description?.slice(0, MAX_DESCRIPTION) || undefined),
      input_schema: own?.input_schema ?? usable(item.input_schema, `The input schema of ${item.name}`, log),
      output_schema: own?.output_schema ?? usable(item.output_schema, `The output schema of ${item.name}`, log),
    });
  }
  const stray = [...terms.keys()].find((name) => !byTag.has(name));
  if (stray) throw refuse(`capabilities: "${stray}" is not offered. Name an allowed ${noun}, with the prefix if any.`);

  const agent_id = declared.agent_id ?? idFrom(agent.name ?? "");
  const description = declared.description ?? (agent.description?.slice(0, MAX_DESCRIPTION) || undefined);
  const { cwd: _, ...fields } = declared;
  return { manifest: { ...fields, agent_id, description, capabilities, skills: undefined }, byTag };
}

function idFrom(name: string): string {
  const words = name.toLowerCase().match(/[\p{L}\p{M}\p{N}_.]+/gu) ?? ["agent"];
  return [...words.join("-")].slice(0, 64).join("");
}

/** One tool's faulty schema must not keep the others out of the mesh. */
function usable(schema: JsonSchema | undefined, what: string, log: Logger): JsonSchema | undefined {
  try {
    if (schema) validatorFor(schema, what);
    return schema;
  } catch (error) {
    log.warn(`${messageOf(error)} Until then the mesh does not check it.`);
    return undefined;
  }
}
