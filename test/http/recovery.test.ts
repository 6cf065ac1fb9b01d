import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { checkAddresses } from "../../sidecar/api/http/routes/agents.js";
import { gate, range, testMesh } from "../support/mesh.js";
import { freePort, until } from "../support/until.js";
import { embedSidecar, reply, report, spawnSidecar, webAgent } from "./support.js";

let broker;
let gateway;

beforeAll(async () => {
  ({ broker } = await testMesh({ lease: "2s" }));
  gateway = await embedSidecar(broker);
});

describe("an agent that takes control messages", () => {
  let agent;
  const drop = ({ request }) => void request.socket.destroy();

  beforeAll(async () => {
    agent = await webAgent();
    const manifest = { agent_id: "shop", endpoint: agent.url, control: true, capabilities: ["order"] };
    await embedSidecar(broker, manifest, { patience: { pollMs: 200, absenceMs: 400 } });
  });
  beforeEach(() => agent.reset());

  test("a lost receipt is recovered by asking, with one order", async () => {
    agent.work = drop;
    agent.control = ({ response }) => reply(response, 200, '{"status":"completed","result":{"id":9007199254740993}}');
    expect((await gateway.post("/v1/call/order")).text).toBe('{"id":9007199254740993}');
    expect(agent.received).toHaveLength(1);
    const { message_id, delivery_id } = agent.received[0].body;
    expect(agent.controls[0].body).toEqual({ action: "query_task", message_id, delivery_id });
  });

  test("work that never arrived is sent again as the same delivery", async () => {
    agent.work = (got) => (agent.received.length === 1 ? drop(got) : "placed");
    agent.control = () => ({ status: "unknown", uptime_ms: 60_000 });
    expect(await gateway.finished(await gateway.submit("order"))).toMatchObject({ result: "placed", attempt: 1 });
    expect(agent.received[1].text).toBe(agent.received[0].text);
  });

  test.each([
    ["says that it has restarted", () => ({ status: "unknown", uptime_ms: 0 })],
    ["was away first", (got) => (agent.controls.length === 1 ? drop(got) : { status: "unknown" })],
    ["had the work before", () => ({ status: agent.controls.length === 1 ? "running" : "unknown" })],
    ["never answers again", drop],
  ])("work is not sent again to an agent that %s", async (_, control) => {
    Object.assign(agent, { work: drop, control });
    expect((await gateway.post("/v1/call/order")).body.code).toBe("OUTCOME_UNKNOWN");
    expect(agent.received).toHaveLength(1);
  });

  test("a silent 202 is asked about until it has ended", async () => {
    agent.work = ({ response }) => reply(response, 202);
    agent.control = () => (agent.controls.length < 3 ? { status: "running" } : { status: "failed", error: "缺货" });
    const { body } = await gateway.post("/v1/call/order");
    expect(body).toMatchObject({ code: "AGENT_ERROR", detail: expect.stringContaining("缺货") });
    expect([agent.received.length, agent.controls.length]).toEqual([1, 3]);
  });
});

test("work waits for an agent that is down, spending no attempt, and probes never POST", async () => {
  const port = await freePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const sidecar = await embedSidecar(broker, {
    agent_id: "late",
    endpoint,
    health_url: `${endpoint}/health`,
    capabilities: ["late"],
  });
  expect([(await sidecar.get("/healthz")).status, (await sidecar.get("/readyz")).status]).toEqual([200, 503]);
  const id = await gateway.submit("late");
  const agent = await webAgent(port);
  agent.work = () => "here";
  expect(await gateway.finished(id)).toMatchObject({ result: "here", attempt: 1 });
  expect((await sidecar.get("/readyz")).status).toBe(200);
  const requests = agent.received.map(({ request }) => `${request.method} ${request.url}`);
  expect(requests.filter((line) => line !== "GET /health")).toEqual(["POST /"]);
});

test("a refused connection sends a call to another agent", async () => {
  const agents = [await webAgent(), await webAgent()];
  for (const { url } of agents) await embedSidecar(broker, { agent_id: "twin", endpoint: url, capabilities: ["twin"] });
  await agents[0].stop();
  const answers = await Promise.all(range(10).map((n) => gateway.post("/v1/call/twin", n)));
  expect(answers.map(({ body }) => body)).toEqual(range(10));
});

test.concurrent.each([
  ["with control", true],
  ["that answered 202", false],
])("a sidecar is killed while an agent %s finishes, and its successor recovers the result", async (_, control) => {
  const agent = await webAgent();
  const manifest = {
    agent_id: `render:farm:${control}`,
    endpoint: agent.url,
    control,
    capabilities: [`render-${control}`],
  };
  const first = await spawnSidecar(broker, manifest);
  agent.work = ({ response }) => (control ? undefined : reply(response, 202));
  const id = await gateway.submit(`render-${control}`);
  await until(
    async () => agent.received[0] && (control || (await gateway.get(`/v1/tasks/${id}`)).body.state === "ack_received"),
  );
  first.kill("SIGKILL");
  await first.exited;
  agent.control = ({ body }) =>
    body.message_id === id ? { status: "completed", result: "film" } : { status: "unknown" };
  const second = await embedSidecar(broker, manifest);
  expect(await gateway.finished(id)).toMatchObject({ state: "completed", result: "film", attempt: 1 });
  expect([agent.received.length, second.token]).toEqual([1, first.token]);
});

test("SIGTERM with one task running and 20 queued: it finishes, making a call, and the rest lose no attempt", async () => {
  const [agent, helper] = [await webAgent(), await webAgent()];
  await embedSidecar(broker, { agent_id: "helper", endpoint: helper.url, capabilities: ["help"] });
  const manifest = { agent_id: "slow:queue", endpoint: agent.url, capacity: 1, capabilities: ["slow"] };
  const sidecar = await spawnSidecar(broker, manifest);
  agent.work = ({ response }) => reply(response, 202);
  const running = await gateway.submit("slow");
  const { body: envelope } = await until(() => agent.received[0]);
  const queued = await Promise.all(range(20).map((n) => gateway.submit("slow", n)));

  sidecar.kill("SIGTERM");
  await until(async () => (await sidecar.get("/readyz")).status === 503);
  const nested = await sidecar.post("/v1/call/help", '"helped"', { "reach-parent": running });
  expect((await report(envelope, "complete", { nested: nested.body })).status).toBe(204);
  expect(await sidecar.exited).toBe(0);
  expect(await gateway.finished(running)).toMatchObject({ result: { nested: "helped" } });
  expect(agent.received).toHaveLength(1);

  agent.reset();
  await embedSidecar(broker, manifest);
  const rest = await Promise.all(queued.map(gateway.finished));
  expect(rest.map(({ result, attempt }) => [result, attempt])).toEqual(range(20).map((n) => [n, 1]));
});

test("a gateway that is told to stop finishes the calls that it is making", async () => {
  const agent = await webAgent();
  await embedSidecar(broker, { agent_id: "think", endpoint: agent.url, capabilities: ["think"] });
  const stopping = await spawnSidecar(broker);
  const done = gate();
  agent.work = () => done.opened;
  const call = stopping.post("/v1/call/think");
  await until(() => agent.received[0]);
  stopping.kill("SIGTERM");
  await until(async () => (await stopping.post("/v1/call/nothing")).body.code === "BUSY");
  done.open("thought");
  expect([(await call).body, await stopping.exited]).toEqual(["thought", 0]);
});

test("an SDK attaches its own capabilities, but only as this agent and on its own host", async () => {
  const agent = await webAgent();
  const sidecar = await embedSidecar(broker, { agent_id: "writer:content:one", capacity: 3 });
  const declared = { endpoint: agent.url, capacity: 50, capabilities: ["draft"] };
  expect((await sidecar.put("/v1/agent", { ...declared, agent_id: "boss:content:one" })).status).toBe(403);
  const elsewhere = { agent_id: "writer", endpoint: "http://192.0.2.1/" };
  expect(() => checkAddresses(elsewhere, "192.0.2.2")).toThrow(/neither loopback nor your address/);
  expect(() => checkAddresses(elsewhere, "::ffff:192.0.2.1")).not.toThrow();
  expect(
    (await sidecar.put("/v1/agent", { ...declared, capabilities: [{ name: "x", constraints: ["a<"] }] })).status,
  ).toBe(400);
  expect((await gateway.put("/v1/agent", declared)).body.code).toBe("CONFLICT");

  expect((await sidecar.put("/v1/agent", declared)).body).toEqual({ agent_id: "writer:content:one" });
  expect((await gateway.post("/v1/call/draft", 1)).body).toBe(1);
  const card = async () =>
    (await sidecar.get("/v1/agents")).body.agents.find((one) => one.agent_id === "writer:content:one");
  const before = await until(card);
  await sidecar.put("/v1/agent", declared);
  expect(await card()).toMatchObject({ incarnation: before.incarnation, capacity: 3 });
});
