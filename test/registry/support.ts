import { Registry } from "../../registry/registry.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp } from "../support/cleanup.js";

export const FAST = { heartbeat: "200ms", unhealthy_after: "3s", lease: "2s" };

/** A sidecar with operator rights and no agent. */
export async function operatorOf(broker: { dir: string }) {
  const sidecar = await Sidecar.start({ location: { dir: broker.dir }, chores: false });
  cleanUp(() => sidecar.close(0));
  return sidecar;
}

export async function registryOf(broker: { dir: string }, options = {}) {
  const registry = await Registry.start({ location: { dir: broker.dir }, ...options });
  cleanUp(() => registry.close());
  return registry;
}

/** A handler that answers with the id of the agent that ran it. */
export const whoAmI = (_input, ctx) => ctx.envelope.target_agent;

export const idsOf = (sidecar: Sidecar) =>
  sidecar.directory
    .cards()
    .map((card) => card.agent_id)
    .sort();
