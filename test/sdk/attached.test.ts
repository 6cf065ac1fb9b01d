import { beforeAll, expect, test } from "vitest";
import { createLog } from "../../broker/log.js";
import { Payload } from "../../protocol/payload.js";
import { Endpoint } from "../../sdk/attached/endpoint.js";
import { HttpClient } from "../../sdk/attached/http-client.js";
import { type TestBroker, testBroker } from "../support/broker.js";
import { cleanUp } from "../support/cleanup.js";
import { launch } from "../support/process.js";
import { freePort, until } from "../support/until.js";
import { attachTo, gate, MODES, startSidecar, TOKEN } from "./modes.js";

let broker: TestBroker;
beforeAll(async () => {
  broker = await testBroker({ lease: "1s" });
});

test("work in hand, a waiting reader and the agent itself all outlive a killed sidecar", async () => {
  const manifest = { agent_id: "orders:shop:one", endpoint: `http://127.0.0.1:${await freePort()}/` };
  const sidecar = await startSidecar(broker, manifest);
  const released = gate();
  let orders = 0;
  const order = async () => {
    const number = ++orders;
    await released.opened;
    return number;
  };
  const agent = await attachTo(sidecar.url, { capabilities: { order } });
  const task = await agent.submit("order");
  const result = task.result();
  await until(() => orders === 1);

  sidecar.kill("SIGKILL");
  await sidecar.exited;
  released.open();
  await startSidecar(broker, manifest, sidecar.port);

  expect(await result).toBe(1);
  expect(await (await MODES.embedded(broker)).call("order")).toBe(2);

  await expect(attachTo(sidecar.url, {}, "not-the-token-of-this-sidecar")).rejects.toMatchObject({
    code: "UNAUTHORIZED",
  });
  const another = attachTo(sidecar.url, { agentId: "other:shop:one", capabilities: { order } });
  await expect(another).rejects.toMatchObject({ name: "ReachError" });
});

test("of two processes on one sidecar the later one works, and the earlier one takes over when it has gone", async () => {
  const { url } = await startSidecar(broker, { agent_id: "twins:shop:one" });
  const source = `import { connect } from "agent-reach";
    await connect({ capabilities: { who: () => "earlier" } });
    console.log("attached");`;
  const env = { REACH_SIDECAR_URL: url, REACH_TOKEN: TOKEN, REACH_LOG_LEVEL: "warn" };
  const earlier = launch(process.execPath, ["--input-type=module", "-e", source], { env });
  await earlier.waitFor("attached");
  const later = await attachTo(url, { capabilities: { who: () => "later" } });
  await earlier.waitFor("Another process has attached");
  const mesh = await MODES.embedded(broker);
  expect(await mesh.call("who")).toBe("later");
  await later.close();
  expect(await until(() => mesh.call("who"))).toBe("earlier");
});

test("a bad address or a missing token says what to set", async () => {
  await expect(attachTo("localhost:7701")).rejects.toThrow(/REACH_SIDECAR_URL.*http:\/\/127.0.0.1:7701/);
  await expect(attachTo(`http://127.0.0.1:${await freePort()}`, {}, "")).rejects.toThrow(/REACH_TOKEN/);
});

test("a delivery enters the handler once, however and whenever it is repeated", async () => {
  const released = gate();
  let runs = 0;
  const link = { run: () => Promise.all([++runs, released.opened]).then(([run]) => Payload.fromValue(run)) };
  const url = `http://127.0.0.1:${await freePort()}`;
  const endpoint = new Endpoint(link, new HttpClient(new URL(url), ""), createLog({}));
  await endpoint.listen("127.0.0.1", Number(new URL(url).port));
  cleanUp(() => endpoint.close(0));

  const post = (body, authorization = endpoint.authorization) =>
    fetch(url, { method: "POST", body: JSON.stringify(body), headers: { authorization } });
  const names = ["trace_id", "source_agent", "target_agent", "capability", "expires_at", "idempotency_key", "tenant"];
  const envelope = {
    ...Object.fromEntries(names.map((name) => [name, name])),
    ...{ v: 1, type: "task_request", message_id: "m", parent_id: null, priority: 5, attempt: 1, path: [] },
    ...{ durable: true, report_url: url, payload: null },
  };
  const deliver = async (delivery_id) => (await post({ ...envelope, delivery_id })).json();
  const control = async (action, delivery_id?) => (await post({ action, message_id: "m", delivery_id })).json();

  expect(await control("query_task")).toEqual({ status: "unknown", uptime_ms: expect.any(Number) });
  expect((await post({ ...envelope, delivery_id: "m.1" }, "Bearer a-stranger")).status).toBe(401);
  const copies = [deliver("m.1"), deliver("m.1")];
  await until(async () => (await control("query_task", "m.1")).status === "running");
  released.open();
  expect([...(await Promise.all(copies)), await deliver("m.1")]).toEqual([1, 1, 1]);
  expect(await control("query_task")).toEqual({ status: "completed", result: 1, uptime_ms: expect.any(Number) });

  await control("cancel_task", "m.2");
  expect(await deliver("m.2")).toMatchObject({ code: "CANCELLED" });
  expect(await deliver("m.3")).toBe(2);
});
