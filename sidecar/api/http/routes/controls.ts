import { z } from "zod";
import { drainSchema, pinSchema, serviceSchema, sharesOf, weightsSchema } from "../../../../protocol/admin/controls.js";
import type { VerbName } from "../../../../protocol/admin/verbs.js";
import { backupOf, parseBackup } from "../../../../protocol/backup.js";
import { dictionaryOf } from "../../../../protocol/dictionary.js";
import { parseInput } from "../../../../protocol/errors.js";
import { stringifyJson } from "../../../../protocol/json.js";
import { restoreBackup } from "../../../routing/restore.js";
import { documented, type RouteModule } from "../api.js";
import { sendJson } from "../reply.js";
import { bodyOf, payloadOf, queryOf, requireOperator } from "../request.js";

const object = z.record(z.string(), z.unknown());
const replaceQuery = z.strictObject({ replace: z.stringbool().default(false) });
const weightsBody = weightsSchema.omit({ service: true });
const pinBody = pinSchema.omit({ capability: true });

type Named<Name extends string> = { Params: Record<Name, string> };

/** Weights, drains, static routes, the dictionary, the policy and backups. Every change is an operator's. */
export const controlRoutes: RouteModule = (app, api) => {
  const admin = <Name extends VerbName>(verb: Name, body: unknown) => api.sidecar.directory.admin(verb, body);
  const catalog = () => api.sidecar.directory.catalog;

  app.get<Named<"service">>(
    "/v1/weights/:service",
    documented({ summary: "How the work of a type:domain is split among its versions" }),
    (request) => {
      const service = parseInput(serviceSchema, request.params.service, "The service");
      return { service, versions: sharesOf(service, api.sidecar.directory.cards(), catalog()) };
    },
  );
  app.put<Named<"service">>(
    "/v1/weights/:service",
    documented({ summary: "Override the weights of versions", body: weightsBody }),
    (request) => admin("weight", { ...bodyOf(request, weightsBody), service: request.params.service }),
  );

  for (const verb of ["drain", "resume"] as const) {
    const summary = `${verb === "drain" ? "Stop" : "Resume"} sending work to an agent, or to a whole type:domain`;
    app.post<Named<"agent_id">>(`/v1/agents/:agent_id/${verb}`, documented({ summary }), (request) =>
      admin(verb, parseInput(drainSchema, { target: request.params.agent_id }, "The agent")),
    );
  }

  app.get("/v1/pins", documented({ summary: "List the static routes" }), () => ({
    pins: [...catalog().all("pin").values()],
  }));
  app.put<Named<"capability">>(
    "/v1/pins/:capability",
    documented({ summary: "Pin a capability to an agent or a type:domain", body: pinBody }),
    (request) => admin("pin", { ...bodyOf(request, pinBody), capability: request.params.capability }),
  );
  app.delete<Named<"capability">>("/v1/pins/:capability", documented({ summary: "Remove a static route" }), (request) =>
    admin("unpin", { capability: request.params.capability }),
  );

  app.get("/v1/dictionary", documented({ summary: "The capability dictionary" }), () => dictionaryOf(catalog()));
  app.put(
    "/v1/dictionary",
    documented({ summary: "Add to the dictionary, or replace it", querystring: replaceQuery, body: object }),
    (request) => admin("dictionary-apply", { dictionary: bodyOf(request, object), ...queryOf(request, replaceQuery) }),
  );
  app.delete<Named<"name">>(
    "/v1/dictionary/:name",
    documented({ summary: "Remove a definition, an alias or an intent" }),
    (request) => admin("dictionary-remove", { name: request.params.name }),
  );

  app.get("/v1/policy", documented({ summary: "The access policy, or null" }), () => {
    requireOperator(api, "Reading the policy");
    return { policy: catalog().policy ?? null };
  });
  app.put("/v1/policy", documented({ summary: "Replace the access policy", body: object }), (request) =>
    admin("policy-apply", bodyOf(request, object)),
  );
  app.delete("/v1/policy", documented({ summary: "Remove the access policy" }), () => admin("policy-clear", {}));

  app.get(
    "/v1/backup",
    documented({ summary: "Export cards, dictionary, policy, controls and workflows" }),
    (_, reply) => {
      requireOperator(api, "Taking a backup");
      sendJson(reply, stringifyJson(backupOf(catalog(), api.sidecar.clock.now())));
    },
  );
  app.post(
    "/v1/restore",
    documented({ summary: "Restore a backup", querystring: replaceQuery, body: object }),
    (request) => {
      requireOperator(api, "Restoring a backup");
      const backup = parseBackup(payloadOf(request, "The backup").value, "The backup");
      return restoreBackup(api.sidecar.directory, backup, queryOf(request, replaceQuery).replace);
    },
  );
};
