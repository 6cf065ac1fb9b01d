import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { beforeAll, expect, test, vi } from "vitest";
import { Payload } from "../../protocol/payload.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp } from "../support/cleanup.js";
import { testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");
const isCollected = (ref) => () => {
  collect();
  return ref.deref() === undefined;
};

let mesh;
let sidecar;
beforeAll(async () => {
  mesh = await testMesh({ lease: "1s" });
  await mesh.join({ agentId: "echo:t:1", capabilities: { echo: () => 1 } });
  sidecar = await Sidecar.start({ location: { dir: mesh.broker.dir }, chores: false });
  cleanUp(() => sidecar.close(0));
});

test.concurrent("an index entry that was deleted is let go", async () => {
  const { directory } = sidecar;
  await directory.admin("drain", { target: "echo:t:1" });
  const entry = new WeakRef(directory.catalog.get("drain", "echo:t:1"));
  await directory.admin("resume", { target: "echo:t:1" });
  await until(isCollected(entry), "the entry to be collected");
});

test.concurrent("an outcome that nobody collects is let go, and can still be read", async () => {
  const submitted = [];
  sidecar.context.store.listeners.push(({ task }) => submitted.push(new WeakRef(task)));
  const { id } = await sidecar.tasks.submit("echo", Payload.NULL);
  await until(async () => (await sidecar.context.store.read(id)).task.state === "completed");
  vi.spyOn(sidecar.clock, "now").mockReturnValue(sidecar.clock.now() + 60_000);
  await until(isCollected(submitted[0]), "the task to be collected");
  expect((await sidecar.tasks.result(id, {})).result.value).toBe(1);
});
