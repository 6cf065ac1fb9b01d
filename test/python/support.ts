import { resolve } from "node:path";
import { ensurePython } from "../../scripts/python.mjs";
import { apiOf } from "../support/adapted.js";
import { launch } from "../support/process.js";

export const PYTHON = await ensurePython();

/** Python with this checkout's SDK, attached to a sidecar in this process, which spares it starting one. */
export async function launchPythonAgent(broker, agentId: string, args: string[]) {
  const { url, token } = await apiOf(broker, agentId);
  const env = { PYTHONPATH: resolve("sdk/python/src"), REACH_SIDECAR_URL: url, REACH_TOKEN: token };
  return launch(PYTHON, args, { env });
}
