import { toAgentSpec } from "../protocol/manifest.js";
import type { Link } from "../sidecar/links/link.js";
import type { Backend } from "./backend.js";
import { type ConnectOptions, readConnectOptions } from "./connect-options.js";
import { HandlerLink } from "./handler-link.js";
import { Mesh } from "./mesh.js";

/**
 * Joins the mesh. With `capabilities` this process is an agent, and resolves once others can reach it.
 * The sidecar is embedded, unless REACH_SIDECAR_URL names one that runs beside this process.
 */
export async function connect<Inputs, Outputs>(options: ConnectOptions<Inputs, Outputs> = {}): Promise<Mesh> {
  const { sidecar, declared, definitions } = readConnectOptions(options);
  const spec = toAgentSpec({ ...declared, agent_id: declared.agent_id ?? "agent" }, "The options");
  // Options that name a mesh are more particular than the environment.
  const url = Object.values(sidecar.location).some(Boolean) ? undefined : process.env.REACH_SIDECAR_URL;

  const open = async (link?: Link): Promise<Backend> => {
    if (url) {
      const { attach } = await import("./attached/attach.js");
      return attach(url, definitions.size > 0 && link ? { declared, link } : undefined, sidecar.logLevel);
    }
    const { embed } = await import("./embedded.js");
    return embed({ ...sidecar, agent: link && { spec, link, embedded: true } });
  };

  if (definitions.size === 0 && declared.agent_id === undefined) return new Mesh(await open(), false);
  return new Mesh(await new HandlerLink(definitions, open).backend, definitions.size > 0);
}
