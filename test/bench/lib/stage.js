import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { startTestMesh } from "../../../dist/testing.js";

export const CLI = fileURLToPath(new URL("../../../dist/cli.js", import.meta.url));
const HOST = fileURLToPath(new URL("host.js", import.meta.url));

export const TOKEN = crypto.randomUUID();

export const natsBinary = () => execFileSync(process.execPath, [CLI, "nats-server"], { encoding: "utf8" }).trim();

export async function until(condition, what) {
  for (const deadline = performance.now() + 30_000; performance.now() < deadline; await sleep(2)) {
    if (await condition().catch(() => false)) return;
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((done) => server.close(done));
  return port;
}

async function listens(port) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect").finally(() => socket.destroy());
}

/** Starts the processes of one case, on loopback, and ends them all afterwards. */
export class Stage {
  #undo = [];
  #interrupt = () => this.close().finally(() => process.exit(130));

  constructor(options) {
    /** The command line's options. */
    this.options = options;
    process.once("SIGINT", this.#interrupt).once("SIGTERM", this.#interrupt);
  }

  folder() {
    const dir = mkdtempSync(join(tmpdir(), "reach-bench-"));
    this.#undo.push(() => rmSync(dir, { recursive: true, force: true }));
    return dir;
  }

  /** Our broker and registry, with the default settings. Its `env` leads a process to it. */
  async mesh() {
    const mesh = await startTestMesh();
    this.#undo.push(() => mesh.close());
    return mesh;
  }

  /** The same nats-server for a peer, with no accounts and no storage. Gives its URL. */
  async plainNats() {
    const port = await freePort();
    this.#spawn(natsBinary(), ["-a", "127.0.0.1", "-p", port], { stdio: "ignore" });
    await until(() => listens(port), "nats-server");
    return `nats://127.0.0.1:${port}`;
  }

  /** Gives the connection options. `always` equals our durability: nothing is confirmed before it is on disk. */
  async redis(appendfsync = "always") {
    const port = await freePort();
    const settings = { bind: "127.0.0.1", port, dir: this.folder(), save: "", appendonly: "yes", appendfsync };
    const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, value]);
    this.#spawn("redis-server", args, { stdio: "ignore" });
    await until(() => listens(port), "Redis");
    return { host: "127.0.0.1", port };
  }

  /** `agent-reach sidecar` on a free port, once it is ready. Its token is TOKEN. One that waits for an SDK is only `healthz`. */
  async sidecar(mesh, args = [], probe = "readyz") {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const env = { ...mesh.env, REACH_TOKEN: TOKEN };
    const started = this.#node([CLI, "sidecar", ...args, "--port", port], env);
    await until(async () => (await listens(port)) && (await fetch(`${url}/${probe}`)).ok, "the sidecar");
    return { url, pid: started.child.pid, stop: started.stop };
  }

  /** Starts `roles/<name>.js` in a process of its own. Gives a function that runs one of the role's methods there. */
  async role(name, parameters = {}, env = {}) {
    const file = new URL(`../roles/${name}.js`, import.meta.url).href;
    const { payload, capacity } = this.options;
    const { child, exited } = this.#node([HOST, file, JSON.stringify({ payload, capacity, ...parameters })], env);
    const died = exited.then(() => Promise.reject(new Error(`The role ${name} exited.`)));
    const reply = async () => (await Promise.race([once(child, "message"), died]))[0].result;
    await reply();
    return (method, argument) => {
      child.send({ method, argument });
      return reply();
    };
  }

  /** Starts a program that is not Node's. */
  program(file, args, env) {
    this.#spawn(file, args, { env: { ...process.env, ...env }, stdio: ["ignore", "ignore", "inherit"] });
  }

  async close() {
    process.off("SIGINT", this.#interrupt).off("SIGTERM", this.#interrupt);
    for (const step of this.#undo.splice(0).reverse()) await step();
  }

  #node(args, env) {
    const { profile } = this.options;
    const flags = profile ? ["--cpu-prof", `--cpu-prof-dir=${resolve(profile)}`] : [];
    return this.#spawn(process.execPath, [...flags, ...args], {
      env: { ...process.env, REACH_LOG_LEVEL: "warn", ...env },
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
  }

  #spawn(program, args, options) {
    const child = spawn(program, args.map(String), options);
    const exited = once(child, "exit");
    const stop = async () => {
      // A Node process exits when its channel closes, and so gets to write its profile.
      if (child.connected) child.disconnect();
      else child.kill();
      const force = setTimeout(() => child.kill("SIGKILL"), 10_000);
      await exited.finally(() => clearTimeout(force));
    };
    this.#undo.push(stop);
    return { child, exited, stop };
  }
}
