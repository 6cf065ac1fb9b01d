import { fileURLToPath } from "node:url";
import { createLog } from "../../broker/log.js";
import { manifestSchema, specOf } from "../../protocol/manifest.js";
import { Standalone } from "../../sidecar/api/standalone.js";
import { adapt } from "../../sidecar/links/adapted.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp } from "./cleanup.js";

export const nodeCommand = (script: URL, ...args: string[]) =>
  [process.execPath, fileURLToPath(script), ...args].map((word) => `"${word}"`).join(" ");

/** For `--mcp`: the server in mcp-server.mjs. */
export const MCP_SERVER = nodeCommand(new URL("./mcp-server.mjs", import.meta.url));

export const openAdapted = (fields) =>
  adapt(manifestSchema.parse({ agent_id: "adapted", ...fields }), createLog({}), 0);

/** A sidecar in this process, for the A2A agent or MCP server that the manifest's fields name. */
export async function adaptedSidecar(broker, fields) {
  const { manifest, link } = await openAdapted(fields);
  const sidecar = await Sidecar.start({ location: { dir: broker.dir }, agent: { spec: specOf(manifest), link } });
  cleanUp(() => sidecar.close(0));
  return sidecar;
}

/** A sidecar with its HTTP API, in this process. With no `agentId` it is a gateway. */
export async function apiOf(broker, agentId?: string) {
  const manifest = agentId === undefined ? undefined : manifestSchema.parse({ agent_id: agentId });
  const api = await Standalone.start({ location: { dir: broker.dir }, host: "127.0.0.1", port: 0, manifest });
  cleanUp(() => api.close(0));
  const headers = { authorization: `Bearer ${api.token}` };
  const authorized: typeof fetch = (url, init) =>
    fetch(url, { ...init, headers: { ...Object.fromEntries(new Headers(init?.headers)), ...headers } });
  return Object.assign(api, { headers, fetch: authorized });
}
