import { ReachError } from "../../protocol/errors.js";
import { connect } from "../../sdk/index.js";
import { stopOnSignal } from "../signals.js";
import { STORIES } from "./stories/index.js";

/** One of the demo's processes: `registry`, or the id of an agent, whose first part says which story's it is. */
export async function playPart(part: string): Promise<void> {
  stopOnSignal(await (part === "registry" ? startRegistry() : startAgent(part)));
  process.send?.("ready");
}

async function startRegistry(): Promise<() => unknown> {
  const { Registry } = await import("../../registry/registry.js");
  const registry = await Registry.start();
  return () => registry.close();
}

async function startAgent(agentId: string): Promise<() => unknown> {
  const [name = ""] = agentId.split(":");
  const options = STORIES.map(({ agents }) => agents[name]).find(Boolean);
  if (!options) throw new ReachError("INVALID_INPUT", `No story has an agent named "${name}".`);
  const mesh = await connect({ ...options, agentId });
  return () => mesh.close({ grace: 0 });
}
