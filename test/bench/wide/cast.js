// The processes of the table. Each starts when a row first needs it.
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { ensurePython } from "../../../scripts/python.mjs";
import { CLI, freePort, TOKEN, until } from "../lib/stage.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

const RELAY = `
steps:
  first: { capability: echo, input: "\${input}" }
  second: { capability: echo, needs: [first], input: "\${steps.first}" }
output: "\${steps.second}"
name: relay`;

export async function castOn(stage) {
  const mesh = await stage.mesh();
  const folder = stage.folder();
  const [gateway] = await Promise.all([
    stage.sidecar(mesh),
    stage.role("wide-agent", { names: ["echo", "deal", "ask", "everyone"] }, mesh.env),
    stage.role("wide-agent", { names: ["everyone"] }, mesh.env),
  ]);
  const api = (path, init) => fetch(gateway.url + path, { ...init, headers: { authorization: `Bearer ${TOKEN}` } });
  await api("/v1/workflows/relay", { method: "PUT", body: RELAY });

  const beside = ({ url }) => ({
    ...mesh.env,
    REACH_SIDECAR_URL: url,
    REACH_TOKEN: TOKEN,
    PYTHONPATH: here("../../../sdk/python/src"),
  });
  const caller = (name, parameters, env = mesh.env) =>
    stage.role("wide-caller", { caller: name, url: gateway.url, token: TOKEN, ...parameters }, env);

  const interfaces = {
    sdk: () => caller("sdk"),
    attached: () => caller("sdk", {}, beside(gateway)),
    http: () => caller("http"),
    a2a: () => caller("a2a"),
    mcp: () => caller("mcp"),
    cli: () => caller("cli"),
    python: async () => caller("python", { interpreter: await ensurePython() }, beside(gateway)),
    async nats() {
      const creds = join(folder, "client.creds");
      const env = { ...process.env, ...mesh.env };
      await promisify(execFile)(process.execPath, [CLI, "creds", "issue", "client", "bench", "--out", creds], { env });
      const { servers } = JSON.parse(readFileSync(join(mesh.dir, "mesh.json"), "utf8"));
      return caller("nats", { servers, creds });
    },
  };

  function sidecarFor(name, manifest) {
    const path = join(folder, `${name}.json`);
    writeFileSync(path, JSON.stringify({ agent_id: name, ...manifest }));
    return stage.sidecar(mesh, [path], manifest ? "readyz" : "healthz");
  }
  async function server() {
    const port = await freePort();
    await stage.role("wide-server", { port });
    return `http://127.0.0.1:${port}`;
  }
  const links = {
    attached: async () =>
      stage.role("wide-agent", { names: ["echo", "deal"], prefix: "attached." }, beside(await sidecarFor("attached"))),
    python: async () => stage.program(await ensurePython(), [here("agent.py")], beside(await sidecarFor("python"))),
    async http() {
      const url = await server();
      const capabilities = ["echo", "deal"].map((name) => ({ name: `http.${name}`, endpoint: `${url}/${name}` }));
      await sidecarFor("http", { endpoint: url, body: "payload", capabilities });
    },
    a2a: async () => sidecarFor("a2a", { a2a: await server(), prefix: "a2a" }),
    mcp: () => sidecarFor("mcp", { mcp: `"${process.execPath}" "${here("mcp-server.js")}"`, prefix: "mcp" }),
  };

  const started = {};
  const through = (name) => (started[name] ??= interfaces[name]());

  /** Gives a function that runs a method of the caller for one way: an interface, or `to-<link>`. */
  return async (way) => {
    const link = /^to-(.+)/.exec(way)?.[1];
    const prefix = link ? `${link}.` : "";
    if (link) {
      await links[link]();
      await until(
        async () => (await (await api("/v1/agents")).text()).includes(`"${prefix}echo"`),
        `the ${link} agent`,
      );
    }
    const run = await through(link ? "sdk" : way);
    return (method, argument) => run(method, { ...argument, prefix });
  };
}
