import { documented, type RouteModule } from "../http/api.js";
import { anyJson } from "../http/schemas.js";
import type { A2aRequest } from "./endpoint.js";

const CARD = "/.well-known/agent-card.json";
const OLD_CARD = "/.well-known/agent.json";

/** The SDK loads with the first request. */
const endpoint = () => import("./endpoint.js");

export const a2aRoutes: RouteModule = (app, api) => {
  for (const base of ["", "/a2a", "/a2a/:skill"]) {
    const whose = base.endsWith(":skill") ? "one capability or workflow" : "the mesh";
    for (const path of [CARD, OLD_CARD]) {
      const options = path === CARD ? documented({ summary: `The A2A card of ${whose}` }) : {};
      app.get(base + path, options, async (request: A2aRequest, reply) =>
        (await endpoint()).serveCard(request, reply, api),
      );
    }
    if (!base) continue;
    const doc = documented({ summary: `A2A JSON-RPC, 1.0 and 0.3, for ${whose}`, body: anyJson });
    app.post(base, doc, async (request: A2aRequest, reply) => (await endpoint()).serveRpc(request, reply, api));
  }
};
