import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { connect } from "../../sdk/index.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { launchCli } from "../support/process.js";
import { freePort, until } from "../support/until.js";

export const TOKEN = "a-token-that-only-these-tests-use";

/** A sidecar process. With a manifest that has only an id, it waits for an SDK. */
export async function startSidecar(broker, manifest?, fixedPort?) {
  const port = fixedPort ?? (await freePort());
  const path = join(tempDir(), "agent.json");
  writeFileSync(path, JSON.stringify(manifest ?? {}));
  const args = ["sidecar", ...(manifest ? [path] : []), "--port", String(port)];
  const process = launchCli(args, { env: { ...broker.env, REACH_TOKEN: TOKEN } });
  const url = `http://127.0.0.1:${port}`;
  await until(async () => (await fetch(`${url}/healthz`)).ok);
  return { ...process, url, port };
}

function closedAfterwards(mesh) {
  cleanUp(() => mesh.close({ grace: 0 }));
  return mesh;
}

export async function attachTo(url, options = {}, token = TOKEN) {
  vi.stubEnv("REACH_SIDECAR_URL", url);
  vi.stubEnv("REACH_TOKEN", token);
  return closedAfterwards(await connect(options).finally(() => vi.unstubAllEnvs()));
}

export const MODES = {
  embedded: async (broker, options = {}) => closedAfterwards(await connect({ ...options, dir: broker.dir })),
  async attached(broker, options: { agentId?: string } = {}) {
    const { url } = await startSidecar(broker, options.agentId && { agent_id: options.agentId });
    return attachTo(url, options);
  },
};

export function gate() {
  let open = (_value?: unknown) => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export const aborted = (signal) =>
  new Promise((resolve) =>
    signal.aborted ? resolve(signal.reason) : signal.addEventListener("abort", () => resolve(signal.reason)),
  );

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
