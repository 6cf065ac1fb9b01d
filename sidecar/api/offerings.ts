import type { Capability } from "../../protocol/card.js";
import type { JsonSchema } from "../../protocol/json-schema.js";
import { DEFAULT_TENANT, type WorkOptions } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import { actionsIn, findSaved, listSaved } from "../../protocol/workflow/saved.js";
import { groupBy } from "../maps.js";
import type { Origin, Receipt } from "../requests.js";
import type { Sidecar } from "../sidecar.js";

/** Something that an A2A or MCP client can ask the mesh for. */
export interface Offering {
  kind: "capability" | "workflow";
  name: string;
  description: string;
  idempotent: boolean;
  input_schema?: JsonSchema;
  output_schema?: JsonSchema;
}

/** The capabilities that are online and open to a caller, and then the saved workflows whose steps are. */
export function offeringsOf({ directory, id }: Sidecar, caller = id, tenant = DEFAULT_TENANT): Offering[] {
  const { catalog } = directory;
  const open = directory.openOffers().map(({ offer }) => offer);
  const offers = groupBy(open, ({ name }) => catalog.canonical(name));
  const capabilities = [...offers]
    .filter(([name]) => catalog.mayCall(caller, name, tenant))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, all]): Offering => {
      const shared = catalog.definitionOf(name);
      const first = <Key extends keyof Capability>(key: Key) => all.find((offer) => offer[key])?.[key];
      // Clients check results against this schema, so it must hold whichever agent answers.
      const agreed = new Set(all.map(({ output_schema }) => JSON.stringify(output_schema))).size === 1;
      return {
        kind: "capability",
        name,
        description: shared?.description ?? first("description") ?? `The capability "${name}".`,
        idempotent: all.every(({ idempotent }) => idempotent),
        input_schema: shared?.input_schema ?? first("input_schema"),
        output_schema: shared?.output_schema ?? (agreed ? first("output_schema") : undefined),
      };
    });
  const mayRun = (name: string) =>
    [...actionsIn(findSaved(catalog, name).definition)].every(
      ({ capability }) =>
        !capability || catalog.expand(capability).every((tag) => catalog.mayCall(caller, tag, tenant)),
    );
  const workflows = listSaved(catalog)
    .filter(({ name }) => !catalog.policy || mayRun(name))
    .map(
      ({ name, description = `Runs the workflow "${name}".` }): Offering => ({
        kind: "workflow",
        name,
        description,
        idempotent: false,
      }),
    );
  return [...capabilities, ...workflows];
}

/** `id` is a derived id, as for `Tasks.submit`. */
export function start(
  sidecar: Sidecar,
  { kind, name }: Pick<Offering, "kind" | "name">,
  input: Payload,
  options: WorkOptions | undefined,
  origin: Origin,
  id?: string,
): Promise<Receipt> {
  if (kind === "workflow") return sidecar.runs.start(name, input, options, origin, id);
  return sidecar.tasks.submit(name, input, options, origin, id);
}
