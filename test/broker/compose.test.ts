import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { findNatsServer } from "../../broker/nats-binary.js";
import { tempDir } from "../support/cleanup.js";
import { launch, launchCli, runCli } from "../support/process.js";
import { freeNodePort, freePort, until } from "../support/until.js";

const read = (path: string) => readFileSync(path, "utf8");

/** Runs the Compose file's services as local processes: volumes become folders, and addresses free loopback ports. */
async function localCompose() {
  const root = tempDir();
  const addresses = new Map([["0.0.0.0", "127.0.0.1"]]);
  for (const node of [1, 2, 3]) addresses.set(`nats-${node}:4222`, `127.0.0.1:${await freeNodePort()}`);
  for (const port of ["7700", "7701", "7702", "7001", "7002"]) addresses.set(port, String(await freePort()));
  const localize = (text: string) =>
    text
      .replace(/http:\/\/[a-z-]+:/g, "http://127.0.0.1:")
      .replace(/nats-\d:4222|0\.0\.0\.0|\b7[07]0\d\b/g, (found) => addresses.get(found) ?? found)
      .replace(/\$\{(\w+)[^}]*\}/g, "secret-$1");
  cpSync("deploy/compose", join(root, "compose"), { recursive: true });
  for (const name of ["shouter.yaml", "editor.yaml"]) {
    writeFileSync(join(root, "compose", name), localize(read(`deploy/compose/${name}`)));
  }
  const { services } = parse(localize(read("deploy/compose.yaml")), { merge: true });
  const imageEnv = read("deploy/Dockerfile")
    .match(/^ENV (.*)/m)[1]
    .split(" ")
    .map((pair) => pair.split("="));
  const nats = await findNatsServer();

  function start(name: string) {
    const { image, command, environment = {}, volumes } = services[name];
    const mounts = volumes.map((mount) =>
      typeof mount === "string" ? mount.split(":") : [join(mount.source, mount.volume.subpath), mount.target],
    );
    // A path outside every mount is the container's own.
    const onHost = (text: string) =>
      text.replace(/(?<=^|=)\/.*/, (path) => {
        const [source, target] = mounts.find(([, target]) => path.startsWith(target)) ?? [`own/${name}`, ""];
        return join(root, source, path.slice(target.length));
      });
    const args = command.map(onHost);
    const env = Object.fromEntries(
      [...imageEnv, ...Object.entries(environment)].map(([key, text]) => [key, onHost(text)]),
    );
    if (image === "agent-reach") return launchCli(args, { env });
    return launch({ "nats-server": nats, node: process.execPath }[args[0]], args.slice(1), { env });
  }
  return { root, services, start, port: (port: number) => addresses.get(String(port)) };
}

test("the Compose file's own commands make a working mesh, over TLS, in any start order", {
  timeout: 120_000,
}, async () => {
  const { root, services, start, port } = await localCompose();
  const init = start("init");
  expect(await init.exited, init.output()).toBe(0);
  const names = Object.keys(services).filter((name) => !["init", "prometheus", "grafana"].includes(name));
  const running = names.reverse().map((name) => ({ name, ...start(name) }));
  const logs = () => running.map(({ name, output }) => `${name}: ${output().slice(-600)}`).join("\n");

  for (const name of ["gateway", "shouter-sidecar", "editor-sidecar"]) {
    const { HEALTH_PORT } = services[name].environment;
    await until(async () => (await fetch(`http://127.0.0.1:${HEALTH_PORT}/readyz`)).ok, name).catch(() =>
      expect.fail(logs()),
    );
    expect(await launch(process.execPath, ["deploy/healthcheck.mjs"], { env: { HEALTH_PORT } }).exited).toBe(0);
  }
  const unhealthy = launch(process.execPath, ["deploy/healthcheck.mjs"], { env: { HEALTH_PORT: port(7001) } });
  expect(await unhealthy.exited).toBe(1);

  const gateway = async (path: string, body?: string, token = "secret-GATEWAY_TOKEN") => {
    const init = { method: body ? "POST" : "GET", body, headers: { authorization: `Bearer ${token}` } };
    return (await fetch(`http://127.0.0.1:${port(7700)}/v1/${path}`, init)).json();
  };
  const { id } = await gateway("submit/headline", '{"text":"mesh works. More below."}');
  expect(await gateway(`tasks/${id}?wait=30s`)).toMatchObject({ state: "completed", result: { text: "MESH WORKS" } });
  expect(await gateway("agents", undefined, "secret-EDITOR_TOKEN")).toMatchObject({ code: "UNAUTHORIZED" });

  const env = { REACH_DIR: join(root, "mesh") };
  const remote = { REACH_DIR: tempDir(), NATS_URL: services.gateway.environment.NATS_URL };
  const untrusting = await runCli(["agents"], {
    env: { ...remote, NATS_CREDS: join(root, "mesh/creds/gateway/nats.creds") },
  });
  expect(untrusting.stderr).toMatch(/^error: TLS to the broker .* failed .*NATS_CA.*\n$/);

  expect((await runCli(["creds", "revoke", "editor:demo"], { env })).stdout).toContain("Revoked editor:demo:*");
  await until(
    async () => (await fetch(`http://127.0.0.1:${port(7702)}/readyz`)).status === 503,
    "the revoked sidecar to be cut off",
  );
  expect(await gateway("call/shout", '{"text":"still"}')).toEqual({ text: "STILL" });
});

test("the Kubernetes example's sidecar accepts its own arguments and manifest", async () => {
  const [configMap, deployment] = parseAllDocuments(read("deploy/kubernetes/agent.yaml")).map((one) => one.toJS());
  const manifest = join(tempDir(), "agent.yaml");
  writeFileSync(manifest, configMap.data["agent.yaml"]);
  const args = deployment.spec.template.spec.initContainers[0].args.map((arg) =>
    arg.replace("/manifest/agent.yaml", manifest),
  );
  expect(JSON.parse((await runCli([...args, "--check"])).stdout)).toMatchObject({ agent_id: "writer:content:*" });
});
