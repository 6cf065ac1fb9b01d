import { beforeAll, describe, test } from "vitest";
import { failureOf, range, reaches, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";

const LEASE = 1000;
const FAST = { backoff: [0] };
let mesh;
let caller;
beforeAll(async () => {
  mesh = await testMesh({ lease: "1s", heartbeat: "500ms", unhealthy_after: "3s" });
  caller = await mesh.join();
});

const spawn = (name, instance, terms = { idempotent: true }, more = {}) =>
  mesh.spawnAgent({ agentId: `${name}:t:${instance}`, capabilities: { [name]: terms }, ...more });

describe.concurrent("an agent in trouble", () => {
  test.for(["sleep", "block"])(
    "a handler that runs for ten leases (%s) runs once and stays registered",
    async (how, { expect }) => {
      const name = `ten${how}`;
      const first = await spawn(name, 1, { idempotent: true }, { capacity: 2 });
      const call = caller.call(name, { name: "call", sleep: 2 * LEASE }, FAST);
      await first.waitFor("start call");
      const task = await caller.submit(name, { name: "long", [how]: 10 * LEASE }, FAST);
      await first.waitFor("start long");
      const rival = [];
      await mesh.join({
        agentId: `${name}:t:2`,
        capabilities: { [name]: { idempotent: true, handler: (input) => rival.push(input) } },
      });
      let registered = true;
      await until(async () => {
        registered &&= (await caller.agents()).some(
          (card) => card.agent_id === `${name}:t:1` && card.status === "active",
        );
        return (await task.status()).state === "completed";
      });
      expect(await call).toMatchObject({ attempt: 1 });
      expect([await task.result(), rival, registered]).toEqual([
        { name: "long", agent: `${name}:t:1`, attempt: 1 },
        [],
        true,
      ]);
    },
  );

  test("a handler that blocks its event loop for good still times out", async ({ expect }) => {
    await spawn("hung", 1, { timeout: "1s" });
    const task = await caller.submit("hung", { name: "hung", block: 120_000 });
    expect((await failureOf(task.result())).code).toBe("TIMEOUT");
  });

  test("after SIGKILL, idempotent work is taken over and other work fails as OUTCOME_UNKNOWN", async ({ expect }) => {
    const capabilities = { safe: { idempotent: true }, unsafe: {} };
    const doomed = await mesh.spawnAgent({ agentId: "kill:t:1", capabilities });
    const input = (name) => ({ name, hold: true, later: { hold: false } });
    const tasks = await Promise.all(["safe", "unsafe"].map((name) => caller.submit(name, input(`${name}-task`), FAST)));
    const safeCall = caller.call("safe", input("safe-call"), FAST);
    const unsafeCall = failureOf(caller.call("unsafe", input("unsafe-call")));
    await until(() => doomed.stdout().match(/^start/gm)?.length === 4);
    const heir = await mesh.spawnAgent({ agentId: "kill:t:2", capabilities });
    doomed.kill("SIGKILL");
    for (const result of [await tasks[0].result(), await safeCall])
      expect(result).toMatchObject({ agent: "kill:t:2", attempt: 2 });
    for (const error of [await failureOf(tasks[1].result()), await unsafeCall]) {
      expect(error).toMatchObject({ code: "OUTCOME_UNKNOWN", message: expect.stringMatching(/idempotent.*retries/) });
    }
    expect(heir.stdout()).not.toContain("unsafe");
  });

  test("an owner that wakes up late cannot finish or stream a task that it has lost", async ({ expect }) => {
    const a = await spawn("frozen", "a");
    const task = await caller.submit("frozen", { name: "job", chunks: 2, hold: true, lastChunk: "bye" }, FAST);
    const events = task.events()[Symbol.asyncIterator]();
    await until(async () => (await events.next()).value.chunk === 1);
    const b = await spawn("frozen", "b");
    a.kill("SIGSTOP");
    await b.waitFor("start job 2");
    a.release();
    a.kill("SIGCONT");
    await a.waitFor("end job 1");
    expect(await task.status()).toMatchObject({ state: "ack_received", attempt: 2, agent: "frozen:t:b" });
    b.kill("SIGKILL");
    expect(await task.result()).toMatchObject({ agent: "frozen:t:a", attempt: 3 });
    const byes = [];
    for await (const event of task.events()) if (String(event.chunk).startsWith("bye")) byes.push(event.attempt);
    expect(byes).toEqual([3]);
  });

  test("a frozen owner's task that may not be repeated fails once, and its late result changes nothing", async ({
    expect,
  }) => {
    const a = await spawn("numb", "a", {});
    const task = await caller.submit("numb", { name: "job", hold: true });
    await a.waitFor("start job 1");
    const rival = [];
    await mesh.join({ agentId: "numb:t:b", capabilities: { numb: (input) => rival.push(input) } });
    a.kill("SIGSTOP");
    expect((await failureOf(task.result())).code).toBe("OUTCOME_UNKNOWN");
    a.release();
    a.kill("SIGCONT");
    await a.waitFor("end job 1");
    a.kill("SIGTERM");
    await a.exited;
    expect([(await task.status()).state, rival]).toEqual(["failed", []]);
  });

  test("a reader resumes 1,000 chunks through another sidecar, and a new attempt is marked", async ({ expect }) => {
    const first = await spawn("stream", 1);
    const task = await caller.submit(
      "stream",
      { name: "s", chunks: 600, hold: true, later: { chunks: 1000, hold: false } },
      FAST,
    );
    const seen = [];
    let after;
    for await (const event of task.events()) {
      if (event.type === "chunk" && seen.push([event.attempt, event.chunk]) === 300) {
        after = event.id;
        break;
      }
    }
    await spawn("stream", 2);
    for await (const event of (await mesh.join()).task(task.id).events({ after })) {
      if (event.type === "chunk" && seen.push([event.attempt, event.chunk]) === 600) first.kill("SIGKILL");
    }
    expect(seen).toEqual([...range(600).map((n) => [1, n]), ...range(1000).map((n) => [2, n])]);
  });

  test.for([true, false])(
    "two questions survive a restart and take answers in any order (idempotent: %s)",
    async (idempotent, { expect }) => {
      const name = `ask${idempotent}`;
      const first = await spawn(name, 1, { idempotent });
      const task = await caller.submit(name, { name: "q", ask: ["colour?", "size?"] });
      await until(async () => (await task.status()).questions?.length === 2);
      first.kill("SIGKILL");
      await first.exited;
      const second = await spawn(name, 1, { idempotent });
      const [colour, size] = (await task.status()).questions;
      await task.answer("large", size.id);
      await task.answer("红色", colour.id);
      if (!idempotent) {
        expect((await failureOf(task.result())).code).toBe("OUTCOME_UNKNOWN");
        expect(second.starts("q")).toBe(0);
        await task.retry();
      }
      expect(await task.result()).toMatchObject({ answers: ["红色", "large"], attempt: 2 });
    },
  );

  test("on SIGTERM the running task finishes, its nested call works, and the queued ones lose no attempt", async ({
    expect,
  }) => {
    await mesh.join({ agentId: "helper:t:1", capabilities: { helper: () => "helped" } });
    const leaving = await spawn("term", 1, {}, { capacity: 1 });
    const running = await caller.submit("term", { name: "running", hold: true, call: "helper" });
    await leaving.waitFor("start running");
    const queued = await Promise.all(range(20).map((n) => caller.submit("term", { name: n })));
    leaving.kill("SIGTERM");
    await until(async () => (await caller.agents()).find((card) => card.agent_id === "term:t:1").status === "draining");
    leaving.release();
    expect(await leaving.exited).toBe(0);
    expect(await running.result()).toMatchObject({ nested: "helped", attempt: 1 });
    await until(
      async () => !(await caller.agents()).some((card) => card.agent_id === "term:t:1" && card.status !== "offline"),
    );
    await spawn("term", 2, {});
    for (const task of queued) expect(await task.result()).toMatchObject({ agent: "term:t:2", attempt: 1 });
  });

  test("a successor may start while the old process is stopping, but two live copies of one id may not", async ({
    expect,
  }) => {
    const old = await mesh.spawnAgent({ agentId: "twin:t:1", capabilities: { before: {} } });
    const error = await failureOf(mesh.join({ agentId: "twin:t:1", capabilities: { after: () => "new" } }));
    expect(error).toMatchObject({ code: "CONFLICT", message: expect.stringContaining("already running as twin:t:1") });
    const last = await caller.submit("before", { name: "last", hold: true });
    await old.waitFor("start last");
    old.kill("SIGTERM");
    await mesh.join({ agentId: "twin:t:1", capabilities: { after: () => "new" } });
    old.release();
    expect(await old.exited).toBe(0);
    expect(await last.result()).toMatchObject({ attempt: 1 });
    const fresh = await mesh.join();
    expect(await fresh.call("after", {})).toBe("new");
    expect((await fresh.agents()).find((card) => card.agent_id === "twin:t:1").capabilities).toMatchObject([
      { name: "after" },
    ]);
  });

  test.for([300_000, -300_000])("a clock that is %i ms off changes nothing", async (clockSkew, { expect }) => {
    const name = `skew${clockSkew}`;
    await spawn(name, 1, {}, { clockSkew });
    const options = { timeout: "20s", ttl: "20s" };
    expect(await caller.call(name, { name: "call", call: name }, options)).toMatchObject({ nested: { attempt: 1 } });
    const task = await caller.submit(name, { name: "task", sleep: 2 * LEASE }, { ...options, delay: 200 });
    await reaches(task, "completed");
    const { attempt, updated_at } = await task.status();
    expect(attempt).toBe(1);
    expect(Math.abs(Date.parse(updated_at) - Date.now())).toBeLessThan(100_000);
  });
});
