import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ApiTokens } from "../../broker/api-tokens.js";
import { Broker } from "../../broker/connection.js";
import { readSettings } from "../../broker/provision.js";
import { obtainTicket } from "../../broker/ticket.js";
import { startLocalMesh } from "../../cli/local-mesh.js";
import { testBroker } from "../support/broker.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { launch, launchCli, runCli } from "../support/process.js";
import { until } from "../support/until.js";

const FREE_PORTS = ["--port", "0", "--nats-port", "0"];
const pidsIn = (dir: string) => JSON.parse(readFileSync(join(dir, "pids.json"), "utf8"));

/** An orphan that nobody has reaped yet, as in a container with no init, has ended too. */
function isRunning(pid: number) {
  try {
    return (
      process.kill(pid, 0) && (process.platform !== "linux" || !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, "utf8")))
    );
  } catch {
    return false;
  }
}

test("up prints a working command, keeps its folder private, restarts each part and leaves nothing behind", async () => {
  const dir = join(tempDir(), "我的 mesh's");
  const env = { REACH_DIR: dir, REACH_LEASE: "3s", REACH_HEARTBEAT: "2s" };
  const up = launchCli(["up", ...FREE_PORTS, "--heartbeat", "1s"], { env });
  const [curl] = await up.waitFor(/curl .*(?=\n)/);
  const agents = async () => {
    const shell = launch("sh", ["-c", curl]);
    await shell.exited;
    return JSON.parse(shell.stdout()).agents;
  };
  expect(await agents()).toEqual([]);

  const [, url, code] = await up.waitFor(/(http:\S+)#sign-in=(\S+)/);
  const { token } = await (await fetch(`${url}v1/sign-in`, { method: "POST", body: JSON.stringify({ code }) })).json();
  expect(token).toBe(new ApiTokens(dir).find()?.token);
  expect(up.output()).not.toContain(token);

  const secrets = readdirSync(dir, { recursive: true, encoding: "utf8" }).filter((path) => !path.startsWith("store"));
  expect(secrets).toContain("root.key");
  expect(["", ...secrets].filter((path) => statSync(join(dir, path)).mode & 0o077)).toEqual([]);

  const second = await runCli(["up", ...FREE_PORTS], { env });
  expect(second).toMatchObject({ code: 1, stderr: expect.stringMatching(/^error: A mesh is already running .*\n$/) });

  const before = pidsIn(dir);
  const parts = ["broker", "registry", "gateway"];
  for (const part of parts) process.kill(before[part], "SIGKILL");
  await until(() => parts.every((part) => pidsIn(dir)[part] && pidsIn(dir)[part] !== before[part]));
  expect(await agents()).toEqual([]);
  const broker = await Broker.connect(await obtainTicket({ dir }, { role: "operator" }));
  expect(await readSettings(broker).finally(() => broker.close())).toMatchObject({ lease: 3000, heartbeat: 1000 });

  const last = pidsIn(dir);
  up.kill("SIGKILL");
  for (const part of parts) await until(() => !isRunning(last[part]), `the ${part} to end`);

  const again = launchCli(["up", ...FREE_PORTS, "--no-registry"], { env });
  await again.waitFor("The mesh is up");
  const { registry, broker: server, gateway } = pidsIn(dir);
  expect(registry).toBeUndefined();
  again.kill("SIGINT");
  expect(await again.exited).toBe(0);
  expect([isRunning(server), isRunning(gateway)]).toEqual([false, false]);
});

test("a part that was stopped on purpose stays down until it is started", async () => {
  const news: string[] = [];
  const mesh = await startLocalMesh({ dir: tempDir(), port: 0, natsPort: 0, log: (line) => news.push(line) });
  cleanUp(() => mesh.stop());
  await mesh.stopPart("registry", "kill");
  await mesh.stopPart("gateway");
  await mesh.startPart("gateway");
  expect(mesh.pids()).toEqual({ broker: expect.any(Number), gateway: expect.any(Number) });
  expect(news).toEqual([]);
});

test("a taken port or a bad setting gets one line", async () => {
  const taken = new URL((await testBroker()).url).port;
  const cases = [
    [["--port", "0", "--nats-port", taken], `Port ${taken} is taken.*--nats-port`],
    [["--port", taken, "--nats-port", "0"], `Port ${taken} is taken.*--port`],
    [[...FREE_PORTS, "--lease", "5"], "lease: 5 has no unit"],
  ] as const;
  for (const [args, line] of cases) {
    const { code, stderr } = await runCli(["up", ...args], { env: { REACH_DIR: tempDir() } });
    expect([code, stderr]).toEqual([1, expect.stringMatching(`^.*${line}.*\n$`)]);
  }
});
