import { ReachError } from "../../../../protocol/errors.js";
import type { RouteModule } from "../api.js";

export const healthRoutes: RouteModule = (app, api) => {
  app.get("/healthz", { config: { public: true, doc: { summary: "The process runs" } } }, () => ({ status: "ok" }));

  const summary = "The sidecar can send, and its agent can be reached";
  app.get("/readyz", { config: { public: true, doc: { summary } } }, () => {
    if (api.starting) throw new ReachError("BROKER_UNAVAILABLE", "The sidecar is starting. Try again shortly.");
    if (api.sidecar.ready) return { status: "ready" };
    if (api.sidecar.broker.connected) {
      throw new ReachError("AGENT_UNAVAILABLE", "The agent does not answer, or the sidecar is stopping. See its log.");
    }
    throw new ReachError("BROKER_UNAVAILABLE", "The sidecar is not connected to NATS. It keeps trying.");
  });
};
