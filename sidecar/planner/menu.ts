import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import type { Sidecar } from "../sidecar.js";

export const PLAN = "planner.plan";
export const RUN = "planner.run";

const MAX_CAPABILITIES = 200;

export interface MenuItem {
  name: string;
  description?: string;
  input_schema?: object;
  output_schema?: object;
}

/** What a plan may use. The planner sends the work, so both it and its caller must be allowed each capability. */
export function menuFor({ directory, id }: Sidecar, work: Work, wanted: string[] = ["*"]): [MenuItem, ...MenuItem[]] {
  const { catalog } = directory;
  const tenant = work.tenant ?? DEFAULT_TENANT;
  const items = new Map<string, MenuItem>();
  for (const { offer } of directory.openOffers()) {
    const name = catalog.canonical(offer.name);
    const allowed = [work.source_agent, id].every((caller) => catalog.mayCall(caller, name, tenant));
    if (!allowed || name === PLAN || name === RUN || !wanted.some((pattern) => directory.matches(pattern, name)))
      continue;
    const { description, input_schema, output_schema } = { ...offer, ...catalog.definitionOf(name) };
    items.set(name, { name, description, input_schema, output_schema });
  }
  const [first, ...rest] = [...items.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  if (!first) {
    throw new ReachError(
      "NO_CANDIDATE",
      `No capability is online that both ${work.source_agent} and the planner may use.`,
    );
  }
  if (items.size > MAX_CAPABILITIES) {
    const detail = `${items.size} capabilities are too many to plan with. Narrow them to ${MAX_CAPABILITIES} with \`capabilities\`, such as ["report.*"].`;
    throw new ReachError("INVALID_INPUT", detail);
  }
  return [first, ...rest];
}
