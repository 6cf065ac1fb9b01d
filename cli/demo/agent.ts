import { ReachError } from "../../protocol/errors.js";
import { connect } from "../../sdk/index.js";
import { stopOnSignal } from "../signals.js";
import { STORIES } from "./stories/index.js";

/** The process of one of the stories' agents. The first part of its id says which. */
export async function runAgent(agentId: string): Promise<void> {
  const [name = ""] = agentId.split(":");
  const options = STORIES.map(({ agents }) => agents[name]).find(Boolean);
  if (!options) throw new ReachError("INVALID_INPUT", `No story has an agent named "${name}".`);
  const mesh = await connect({ ...options, agentId, dir: process.env.REACH_DIR });
  stopOnSignal(() => mesh.close({ grace: 0 }));
  process.send?.({ ready: true });
}
