import { expect, test } from "vitest";
import { range, testMesh } from "../support/mesh.js";

test("when every tenth of 200 tasks kills its worker, the other 180 complete and the 20 can be retried", {
  timeout: 200_000,
}, async () => {
  const mesh = await testMesh({ lease: "500ms", heartbeat: "250ms", unhealthy_after: "2s" });
  const caller = await mesh.join();
  const start = (n) =>
    mesh.spawnAgent({ agentId: `worker:t:${n}`, capacity: 4, capabilities: { work: { idempotent: true } } });
  let running = true;
  let current = await start(1);
  const supervisor = (async () => {
    while ((await current.exited) === null && running) current = await start(1).catch(() => current);
  })();

  const submit = (n) => caller.submit("work", { name: n, die: n % 10 === 9 }, { backoff: [0] });
  const tasks = await Promise.all(range(200).map(submit));
  const views = await Promise.all(tasks.map((task) => task.wait("3m")));
  running = false;
  current.kill("SIGTERM");
  await supervisor;

  expect(views.map(({ state }) => state)).toEqual(range(200).map((n) => (n % 10 === 9 ? "failed" : "completed")));
  const failed = await tasks[9].status({ input: true });
  expect(failed).toMatchObject({ attempt: 3, input: { name: 9, die: true }, error: { code: "OUTCOME_UNKNOWN" } });
  await mesh.join({ agentId: "worker:t:fixed", capabilities: { work: () => "survived" } });
  await tasks[9].retry();
  expect(await tasks[9].result()).toBe("survived");
});
