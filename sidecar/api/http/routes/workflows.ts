import { isUtf8 } from "node:buffer";
import type { FastifyRequest } from "fastify";
import { z } from "zod";
import { ReachError } from "../../../../protocol/errors.js";
import { stringifyJson } from "../../../../protocol/json.js";
import { documented, type RouteModule } from "../api.js";
import { sendJson } from "../reply.js";
import { bytesOf, requireOperator } from "../request.js";

type Named = { Params: { name: string } };

const body = z.unknown().describe("A workflow, as YAML or JSON");
const saved = () => import("../../../workflows/saved.js");

async function workflowOf(request: FastifyRequest) {
  const bytes = bytesOf(request);
  if (!isUtf8(bytes))
    throw new ReachError("INVALID_INPUT", "The workflow is not UTF-8 text. Save it with the encoding UTF-8.");
  const { validateWorkflow } = await import("../../../../protocol/workflow/validate.js");
  return validateWorkflow(bytes.toString());
}

/** Saved workflows. Every member may list and run them. A definition can hold secret URLs, so only operators read one. */
export const workflowRoutes: RouteModule = (app, api) => {
  app.get("/v1/workflows", documented({ summary: "List the saved workflows" }), async () =>
    (await saved()).listWorkflows(api.sidecar),
  );

  app.post(
    "/v1/workflows/validate",
    documented({ summary: "Check a workflow without running it", body }),
    async (request) => (await saved()).outlineOf(await workflowOf(request)),
  );

  app.get<Named>(
    "/v1/workflows/:name",
    documented({ summary: "Read a saved workflow: name, or name@version" }),
    async (request, reply) => {
      requireOperator(api, "Reading a saved workflow");
      return sendJson(reply, stringifyJson(await (await saved()).readWorkflow(api.sidecar, request.params.name)));
    },
  );

  app.put<Named>(
    "/v1/workflows/:name",
    documented({ summary: "Save a workflow as its next version", body }),
    async (request) => (await saved()).saveWorkflow(api.sidecar, request.params.name, await workflowOf(request)),
  );

  app.delete<Named>(
    "/v1/workflows/:name",
    documented({ summary: "Delete a saved workflow, or one version" }),
    (request) => api.sidecar.directory.admin("workflow-delete", { name: request.params.name }),
  );
};
