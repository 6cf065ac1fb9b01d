import { type ConnectOptions, definitionsOf, readConnectOptions, specOf } from "./connect-options.js";
import { embed } from "./embedded.js";
import { HandlerLink } from "./handler-link.js";
import { Mesh } from "./mesh.js";

/** Joins the mesh. With `capabilities` this process is an agent, and resolves once others can reach it. */
export async function connect<Inputs, Outputs>(options: ConnectOptions<Inputs, Outputs> = {}): Promise<Mesh> {
  const settings = readConnectOptions(options);
  const definitions = definitionsOf(settings);
  const { dir, natsUrl, natsCreds, callbacks, logLevel } = settings;
  const common = { location: { dir, natsUrl, natsCreds }, callbacks, logLevel };
  if (definitions.size === 0 && settings.agentId === undefined) return new Mesh(await embed(common), false);

  const spec = specOf(settings, definitions);
  const handlers = new HandlerLink(definitions, (link) => embed({ ...common, agent: { spec, link, embedded: true } }));
  return new Mesh(await handlers.backend, true);
}
