import { once } from "node:events";
import type { ConnectOptions, Mesh } from "../../sdk/index.js";
import type { LocalMesh } from "../local-mesh.js";
import type { Cast } from "./cast.js";

export interface Scene {
  /** A caller with operator rights. */
  mesh: Mesh;
  /** The broker, the registry and the gateway. */
  local: LocalMesh;
  /** Starts agents. */
  cast: Cast;
  /** Narrates one line. */
  say(line: string): void;
  /** States what the story has shown, and ends the demo if it does not hold. */
  check(holds: boolean, claim: string): void;
}

/** To add a story, write a file in `stories/` and list it in `stories/index.ts`. */
export interface Story {
  title: string;
  /** What `cast.agent(name)` can start, each time in a new process. Names are unique across stories. */
  agents: Record<string, Omit<ConnectOptions, "agentId" | "group">>;
  tell(scene: Scene): Promise<void>;
}

/** In an agent: waits for `actor.cue()`. It stands in for slow work, so that no story depends on timing. */
export const cue = (): Promise<unknown> => once(process, "message");
