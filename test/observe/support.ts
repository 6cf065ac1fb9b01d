import { costQuerySchema, historyQuerySchema } from "../../protocol/queries.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp } from "../support/cleanup.js";
import { until } from "../support/until.js";

/** A sidecar in this process, with its insights at hand. */
export async function observerOf(mesh, options = { role: "gateway" }) {
  const sidecar = await Sidecar.start({ location: { dir: mesh.broker.dir }, ...options });
  cleanUp(() => sidecar.close(0));
  const insights = await sidecar.insights();
  return {
    sidecar,
    insights,
    history: (query = {}) => insights.history(historyQuerySchema.parse(query)),
    costs: (query = {}) => insights.costs(costQuerySchema.parse(query)),
    /** Events of calls are not acknowledged, so a journey may be a moment behind. */
    async journey(id, ready = (journey) => journey.hops.every((hop) => hop.duration_ms !== undefined)) {
      let journey;
      await until(async () => {
        journey = await insights.journey(id).catch((error) => {
          if (error.code !== "NOT_FOUND") throw error;
        });
        return journey && ready(journey);
      }, `the journey of ${id}`);
      return journey;
    },
  };
}

export const flatten = (hops) => hops.flatMap((hop) => [hop, ...flatten(hop.children)]);

export const statesOf = (hop) => hop.events.map(({ state }) => state);

/** The sum of the samples of a metric whose labels include `labels`. */
export const sampleOf = (page, name, labels = {}) =>
  page
    .split("\n")
    .filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `))
    .filter((line) => Object.entries(labels).every(([label, value]) => line.includes(`${label}="${value}"`)))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
