import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { launch, launchCli } from "../support/process.js";
import { PYTHON } from "./support.js";

test("the README makes a Python function callable in at most 10 lines and 3 commands", async () => {
  const [, section] = readFileSync("README.md", "utf8").split("\n## Python\n");
  const [, source] = section.match(/```python\n(.*?)\n```/s);
  const commands = section.match(/```sh\n(.*?)\n```/s)[1].split("\n");
  expect(source.split("\n").length).toBeLessThanOrEqual(10);
  expect(commands).toHaveLength(3);
  const [install, serve, call] = commands;

  // A stand-in for the clone, with the mesh that `npm start` leaves up.
  const cwd = tempDir();
  for (const name of ["sdk", "dist"]) symlinkSync(resolve(name), join(cwd, name));
  writeFileSync(join(cwd, "agent.py"), source);
  const env = {
    REACH_DIR: "",
    PATH: dirname(PYTHON) + delimiter + process.env.PATH,
    // pip installs into this folder, offline. It reads "0" for its negative option as "no isolation".
    PIP_TARGET: join(cwd, "packages"),
    PYTHONPATH: join(cwd, "packages"),
    PIP_NO_INDEX: "1",
    PIP_NO_DEPS: "1",
    PIP_NO_BUILD_ISOLATION: "0",
  };
  const shell = (command) => launch("sh", ["-c", `exec ${command}`], { cwd, env });
  const up = launchCli(["up", "--port", "0", "--nats-port", "0"], { cwd, env });
  cleanUp(() => {
    up.kill();
    return up.exited;
  });
  const pip = shell(install);
  expect(await pip.exited, pip.output()).toBe(0);
  await up.waitFor("The mesh is up");

  const agent = shell(serve);
  await agent.waitFor("is ready");
  const caller = shell(call);
  expect(await caller.exited, caller.output()).toBe(0);
  expect(caller.stdout().trim()).toBe(call.split("# ").at(-1));
  agent.kill("SIGINT");
  expect(await agent.exited, agent.output()).toBe(0);
});
