import { once } from "node:events";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { gate, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { allEvents, applyPolicy, eventsOf, reply, report, SSE, spawnSidecar, webAgent } from "./support.js";

let agent;
let gateway;
let sidecar;

beforeAll(async () => {
  const { broker } = await testMesh();
  await applyPolicy(broker, { default: "allow", allow: [{ callers: "店员:shop:*", tenants: "acme" }] });
  agent = await webAgent();
  const manifest = {
    agent_id: "店员:shop:one",
    endpoint: `${agent.url}/receive?from=mesh`,
    headers: { "X-Api-Key": "key $AGENT_KEY $$5" },
    capabilities: [
      "order",
      "工单 创建",
      { name: "lookup", idempotent: true },
      { name: "ocr", endpoint: `${agent.url}/ocr`, body: "payload" },
      { name: "translate", constraints: ["region=south"] },
    ],
  };
  [gateway, sidecar] = await Promise.all([
    spawnSidecar(broker),
    spawnSidecar(broker, manifest, { env: { AGENT_KEY: "s3cret" } }),
  ]);
});
beforeEach(() => agent.reset());

describe("the request", () => {
  test("carries the envelope, the trace and the manifest's headers", async () => {
    const trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    const traceparent = `00-${trace}-00f067aa0ba902b7-01`;
    const answer = await gateway.post("/v1/call/工单 创建?priority=high", { text: "你好" }, { traceparent });

    expect(answer).toMatchObject({ status: 200, body: { text: "你好" } });
    expect(decodeURIComponent(answer.headers.get("reach-agent"))).toBe("店员:shop:one");
    expect(answer.headers.get("reach-trace-id")).toBe(trace);
    const [{ body, headers, request }] = agent.received;
    expect(request.url).toBe("/receive?from=mesh");
    expect(body).toMatchObject({
      type: "task_request",
      capability: "工单 创建",
      source_agent: gateway.id,
      priority: 8,
      attempt: 1,
      durable: false,
      delivery_id: expect.any(String),
    });
    expect(headers).toMatchObject({
      "x-api-key": "key s3cret $5",
      "x-trace-id": trace,
      "idempotency-key": body.message_id,
      "reach-message-id": body.message_id,
      traceparent: expect.stringContaining(trace),
    });
  });

  test("an existing route gets the payload's own text, and its answer comes back unchanged", async () => {
    const payload = '{"id": 9223372036854775807, "price": 1.10, "tiny": 1e-400}';
    agent.work = ({ text, response }) => reply(response, 200, text);
    expect((await gateway.post("/v1/call/ocr", payload)).text).toBe(payload);
    const id = await gateway.submit("ocr", payload);
    const task = await gateway.get(`/v1/tasks/${id}?wait=30s&input=true`);
    expect(task.text).toContain(`"result":${payload}`);
    expect(task.text).toContain(`"input":${payload}`);
    expect(agent.received.map(({ request, text }) => [request.url, text])).toEqual(
      range(2).map(() => ["/ocr", payload]),
    );
  });

  test("an idempotency key is any text, however it is sent", async () => {
    const key = "订单 42/50%";
    const spellings = [Buffer.from(key).toString("latin1"), encodeURIComponent(key)];
    const first = await gateway.post(`/v1/submit/order?idempotency_key=${encodeURIComponent(key)}`, 1);
    for (const spelling of spellings) {
      const again = await sidecar.post("/v1/submit/order", 1, { "idempotency-key": spelling });
      expect(again).toMatchObject({ status: 202, body: { id: first.body.id, duplicate: true } });
    }
    const other = await gateway.post("/v1/submit/order", 2, { "idempotency-key": spellings[0] });
    expect(other).toMatchObject({ status: 409, body: { code: "IDEMPOTENCY_CONFLICT" } });
    await gateway.finished(first.body.id);
    expect(agent.received).toHaveLength(1);
    expect(agent.received[0].body.idempotency_key).toBe(key);
    expect(decodeURIComponent(agent.received[0].headers["idempotency-key"])).toBe(key);
  });

  test("/v1/requests runs once for each request_id, and keeps its numbers", async () => {
    const body =
      '{"request_id":"req-1","intent":"order","priority":"high","params":{"n":18446744073709551615,"x":2.0}}';
    const [first, again] = [await gateway.post("/v1/requests", body), await gateway.post("/v1/requests", body)];
    expect(again.body).toMatchObject({ id: first.body.id, trace_id: first.body.trace_id, duplicate: true });
    expect(await gateway.finished(first.body.id)).toMatchObject({ state: "completed", priority: 8 });
    expect(agent.received[0].text).toContain('"payload":{"n":18446744073709551615,"x":2.0}');
  });

  test("attributes decide constraints", async () => {
    expect((await gateway.post("/v1/call/translate?attr.region=south", {})).status).toBe(200);
    expect((await gateway.post('/v1/call/translate?attributes={"region":"south"}', {})).status).toBe(200);
    const { body } = await gateway.post("/v1/call/translate?attr.region=north", {});
    expect(body).toMatchObject({ code: "NO_CANDIDATE", detail: expect.stringContaining("region=south") });
  });
});

describe("the answer", () => {
  test("an agent that places an order and then answers 500 places one order", async () => {
    agent.work = ({ response }) => reply(response, 500, { detail: "数据库 is down" });
    const { status, body } = await gateway.post("/v1/call/order", {});
    expect([status, body.code]).toEqual([502, "AGENT_ERROR"]);
    expect(body.detail).toMatch(/500: 数据库 is down.*idempotent/);
    expect(await gateway.finished(await gateway.submit("order"))).toMatchObject({ state: "failed", attempt: 1 });
    expect(agent.received).toHaveLength(2);
  });

  test("a passed-on error that says not_started does not run the order again", async () => {
    agent.work = ({ response }) => reply(response, 503, { code: "BUSY", retryable: true, not_started: true });
    expect(await gateway.finished(await gateway.submit("order"))).toMatchObject({ state: "failed" });
    expect(agent.received).toHaveLength(1);
  });

  test("nor does one that says PREEMPTED, or one that is passed on in a report", async () => {
    agent.work = ({ response }) => reply(response, 503, { code: "PREEMPTED" });
    expect((await gateway.post("/v1/call/order?timeout=5s", {})).body.code).toBe("AGENT_ERROR");
    const problem = { type: "about:blank", title: "Too Many Requests", code: "BUSY", not_started: true };
    agent.work = async ({ body, response }) => {
      reply(response, 202);
      await report(body, "fail", problem);
    };
    expect(await gateway.finished(await gateway.submit("order?ttl=5s"))).toMatchObject({ state: "failed" });
    expect(agent.received).toHaveLength(2);
  });

  test.each([408, 429, 503])("%i is retried for idempotent work, under the same key", async (status) => {
    agent.work = ({ body, response }) => (body.attempt === 1 ? reply(response, status) : "second");
    const task = await gateway.finished(await gateway.submit("lookup?backoff=10ms"));
    expect(task).toMatchObject({ state: "completed", result: "second", attempt: 2 });
    expect(new Set(agent.received.map(({ headers }) => headers["idempotency-key"])).size).toBe(1);
    expect(new Set(agent.received.map(({ body }) => body.delivery_id)).size).toBe(2);
  });

  test.each([
    [422, "INVALID_INPUT", "no such customer"],
    [307, "AGENT_ERROR", "/elsewhere"],
  ])("%i fails for good", async (status, code, detail) => {
    agent.work = ({ response }) => reply(response, status, "no such customer", { location: "/elsewhere" });
    const { body } = await gateway.post("/v1/call/lookup", {});
    expect(body).toMatchObject({ code, retryable: false, detail: expect.stringContaining(detail) });
    expect(agent.received).toHaveLength(1);
  });

  test("Reach-Not-Started spends no attempt", async () => {
    agent.work = ({ response }) =>
      agent.received.length < 3 ? reply(response, 503, "", { "reach-not-started": "true" }) : "done";
    expect(await gateway.finished(await gateway.submit("order"))).toMatchObject({ result: "done", attempt: 1 });
    agent.received.length = 0;
    expect((await gateway.post("/v1/call/order")).body).toBe("done");
    expect(agent.received.map(({ body }) => body.attempt)).toEqual([1, 1, 1]);
  });

  test("a dropped connection is an unknown outcome, and the agent gets no control message", async () => {
    await gateway.post("/v1/call/order");
    agent.work = ({ request }) => void request.socket.destroy();
    expect((await gateway.post("/v1/call/order", {})).body.code).toBe("OUTCOME_UNKNOWN");
    expect([agent.received.length, agent.controls.length]).toEqual([2, 0]);
  });

  test.each([
    ["image/png", Buffer.from([0x89, 0x50, 0, 0xff, 0x0a])],
    ["text/plain; charset=utf-8", Buffer.from("007\n你好")],
    ["text/csv; charset=gbk", Buffer.from([0xc4, 0xe3, 0xba, 0xc3])],
  ])("a result of type %s keeps its bytes and type", async (type, bytes) => {
    agent.work = ({ response }) => reply(response, 200, bytes, { "content-type": type });
    const id = await gateway.submit("order");
    for (const answer of [await gateway.post("/v1/call/order"), await gateway.get(`/v1/tasks/${id}/result`)]) {
      expect([answer.headers.get("content-type"), answer.bytes]).toEqual([type, bytes]);
    }
  });

  test("JSON that is labelled as HTML is JSON, and 204 is null", async () => {
    agent.work = ({ response }) => reply(response, 200, { ok: 1 }, { "content-type": "text/html" });
    expect((await gateway.post("/v1/call/order")).body).toEqual({ ok: 1 });
    agent.work = ({ response }) => reply(response, 204);
    expect((await gateway.post("/v1/call/order")).text).toBe("null");
  });

  test.each([2 ** 20 - 300, 2 ** 20 + 300, 10 * 2 ** 20])("%i bytes of Chinese arrive intact", async (size) => {
    const text = "汉".repeat(size / 3);
    agent.work = async ({ body }) => (await report(body, "emit", body.payload)) && body.payload;
    const [chunk, , result] = await allEvents(gateway.send("POST", "/v1/call/order", JSON.stringify(text), SSE));
    const task = await gateway.finished(await gateway.submit("order", JSON.stringify(text)));
    expect([chunk.data === text, result.data === text, task.result === text]).toEqual([true, true, true]);

    agent.work = ({ response }) => reply(response, 500, text);
    expect((await gateway.post("/v1/call/order")).body.detail).toContain("500: 汉汉汉");
    expect(agent.received).toHaveLength(3);
  });

  test("a result past 64 MiB fails at once, and is not run again", async () => {
    agent.work = ({ response }) => void response.writeHead(200, { "content-length": 2 ** 26 + 1 }).flushHeaders();
    expect((await gateway.post("/v1/call/lookup")).body.code).toBe("PAYLOAD_TOO_LARGE");
    expect(agent.received).toHaveLength(1);
  });
});

describe("stopping work", () => {
  const hang = async () => {
    agent.work = () => undefined;
    const { response } = await until(() => agent.received[0]);
    return { closed: response.closed ? Promise.resolve() : once(response, "close") };
  };

  test("a client that disconnects closes the agent's connection", async () => {
    const leave = new AbortController();
    const call = gateway.post("/v1/call/order", {}, {}, leave.signal).catch(() => "left");
    const { closed } = await hang();
    leave.abort();
    await closed;
    expect([await call, agent.controls]).toEqual(["left", []]);
  });

  test("so does a timeout", async () => {
    const call = gateway.post("/v1/call/order?timeout=700ms");
    await (await hang()).closed;
    expect(await call).toMatchObject({ status: 504, body: { code: "TIMEOUT" } });
  });

  test("a cancelled task can be listed, retried and replayed", async () => {
    const hung = hang();
    const id = await gateway.submit("order", 7);
    const { closed } = await hung;
    expect((await gateway.post(`/v1/tasks/${id}/cancel`)).body.state).toBe("cancelled");
    await closed;
    await until(async () => (await gateway.get("/v1/tasks?state=cancelled")).body.tasks.some((task) => task.id === id));
    agent.reset();
    expect((await gateway.post(`/v1/tasks/${id}/retry`)).body.id).toBe(id);
    const replayed = (await gateway.post(`/v1/tasks/${id}/replay`)).body.id;
    expect(replayed).not.toBe(id);
    expect([(await gateway.finished(id)).result, (await gateway.finished(replayed)).result]).toEqual([7, 7]);
  });
});

describe("streams and reports", () => {
  const streaming = (response) => response.writeHead(200, { "content-type": "text/event-stream" });

  test("chunks reach the caller while the agent is still at work", async () => {
    const seen = gate();
    agent.work = async ({ response }) => {
      const bytes = Buffer.from('data: 你好\r\n\r\nevent: chunk\ndata: {"a":\ndata: 1}\n\n');
      streaming(response).write(bytes.subarray(0, 8));
      response.write(bytes.subarray(8));
      await seen.opened;
      response.end('event: usage\ndata: {"tokens":5}\n\nevent: result\ndata: "done"\n\n');
    };
    const events = [];
    for await (const { event, data } of eventsOf(await gateway.send("POST", "/v1/call/order", "", SSE))) {
      if (events.push([event, data]) === 2) seen.open();
    }
    const meta = expect.objectContaining({ agent: sidecar.id, usage: { tokens: 5 } });
    expect(events).toEqual([
      ["chunk", "你好"],
      ["chunk", { a: 1 }],
      ["meta", meta],
      ["result", "done"],
    ]);
  });

  test("a new attempt is marked, not appended", async () => {
    agent.work = ({ body, response }) => {
      const end = body.attempt === 1 ? 'event: error\ndata: {"detail":"overloaded"}' : "event: result\ndata: 0";
      streaming(response).end(`data: ${body.attempt}\n\n${end}\n\n`);
    };
    const id = await gateway.submit("lookup?backoff=10ms");
    const task = await allEvents(gateway.send("GET", `/v1/tasks/${id}/events`));
    const call = await allEvents(gateway.send("POST", "/v1/call/lookup?backoff=10ms", "", SSE));
    const marks = (events) => events.filter(({ event }) => /chunk|attempt/.test(event)).map(({ data }) => data);
    expect([marks(task), marks(call)]).toEqual(range(2).map(() => [1, { attempt: 2 }, 2]));
    const after = { "last-event-id": task.find(({ event }) => event === "chunk").id };
    expect(marks(await allEvents(gateway.send("GET", `/v1/tasks/${id}/events`, undefined, after)))).toEqual([
      { attempt: 2 },
      2,
    ]);
  });

  test("a stream that breaks is no success", async () => {
    agent.work = ({ response }) => void streaming(response).write("data: 1\n\n", () => response.destroy());
    const events = await allEvents(gateway.send("POST", "/v1/call/order", "", SSE));
    expect(events.at(-1)).toMatchObject({ event: "error", data: { code: "OUTCOME_UNKNOWN" } });
    agent.work = ({ request }) =>
      void request.socket.end("HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n\n");
    expect((await gateway.post("/v1/call/order")).body.code).toBe("OUTCOME_UNKNOWN");
  });

  test("1,000 chunks, dropped at 300 and resumed through another sidecar, have no gap", async () => {
    const dropped = gate();
    const chunks = (from, to) =>
      range(to - from)
        .map((at) => `data: ${from + at}\n\n`)
        .join("");
    agent.work = async ({ response }) => {
      streaming(response).write(chunks(0, 500));
      await dropped.opened;
      response.end(`${chunks(500, 1000)}event: result\ndata: "end"\n\n`);
    };
    const path = `/v1/tasks/${await gateway.submit("order")}/events`;
    const read = [];
    for await (const event of eventsOf(await gateway.send("GET", path))) {
      if (event.event === "chunk" && read.push(event) === 300) break;
    }
    dropped.open();
    const rest = await allEvents(sidecar.send("GET", path, undefined, { "last-event-id": read.at(-1).id }));
    expect([...read, ...rest].filter(({ event }) => event === "chunk").map(({ data }) => data)).toEqual(range(1000));
    expect(rest.at(-1).data).toMatchObject({ state: "completed", result: "end" });
  });

  const accepted = async (path) => {
    agent.work = ({ response }) => reply(response, 202);
    const count = agent.received.length;
    const id = await gateway.submit(path);
    return { id, envelope: (await until(() => agent.received[count])).body };
  };

  test("after 202 an agent asks, reports usage and completes, and then its URL is spent", async () => {
    const { id, envelope } = await accepted("order");
    const asking = report(envelope, "ask?id=ok", { text: "可以吗?" });
    await until(async () => (await gateway.get(`/v1/tasks/${id}`)).body.state === "input_required");
    expect((await gateway.get(`/v1/tasks/${id}`)).body.questions).toEqual([
      { id: "ok", question: { text: "可以吗?" } },
    ]);
    await gateway.post(`/v1/tasks/${id}/answer?question=ok`, '"可以"');
    expect(await (await asking).json()).toBe("可以");
    expect((await report(envelope, "usage", { tokens: -1 })).status).toBe(400);
    expect((await report(envelope, "usage", { tokens: 9, cost: 0.5, currency: "CNY" })).status).toBe(204);
    expect((await report(envelope, "complete", { order: 1 })).status).toBe(204);
    expect(await gateway.finished(id)).toMatchObject({ result: { order: 1 }, usage: { tokens: 9, CNY: 0.5 } });
    expect((await report(envelope, "complete", { order: 2 })).status).toBe(410);
  });

  test.each([[42], ["text"], [true]])("a reported result of %j keeps its type", async (result) => {
    const { id, envelope } = await accepted("order");
    await report(envelope, "complete", result);
    expect((await gateway.finished(id)).result).toBe(result);
  });

  test("a question outlives the agent's connection, and its answer starts one new attempt", async () => {
    const statuses = [];
    agent.work = async ({ body }) => {
      const answer = await report(body, "ask", "Who?");
      statuses.push(answer.status);
      return answer.json();
    };
    const id = await gateway.submit("lookup?retries=1&backoff=1ms");
    await until(async () => (await gateway.get(`/v1/tasks/${id}`)).body.state === "input_required");
    agent.received[0].response.destroy();
    await until(() => statuses[0] === 410);
    expect((await gateway.get(`/v1/tasks/${id}`)).body).toMatchObject({ state: "input_required", attempt: 1 });
    await gateway.post(`/v1/tasks/${id}/answer`, '"Me"');
    expect(await gateway.finished(id)).toMatchObject({ result: "Me", attempt: 2 });
  });

  test("an earlier attempt's URL cannot finish a later one", async () => {
    const { id, envelope } = await accepted("lookup?backoff=10ms");
    await report(envelope, "fail", { detail: "GPU lost" });
    const second = (await until(() => agent.received[1])).body;
    expect((await report(envelope, "complete", "stale")).status).toBe(410);
    await report(second, "fail", { detail: "declined", retryable: false });
    expect(await gateway.finished(id)).toMatchObject({ state: "failed", attempt: 2, error: { detail: "declined" } });
  });

  test("an agent that answered 202 is told of a cancel", async () => {
    const { id } = await accepted("order");
    await until(async () => (await gateway.get(`/v1/tasks/${id}`)).body.state === "ack_received");
    await gateway.post(`/v1/tasks/${id}/cancel`);
    const { body } = await until(() => agent.controls.find((got) => got.body.action === "cancel_task"));
    expect(body).toMatchObject({ message_id: id, reason: { code: "CANCELLED" } });
  });
});

describe("an agent's token", () => {
  test("nests work in what it holds, which inherits trace, priority and tenant", async () => {
    agent.work = async ({ body }) =>
      body.capability === "order"
        ? (await sidecar.post("/v1/call/lookup", 1, { "reach-parent": body.message_id })).body
        : body;
    const { body: nested } = await gateway.post("/v1/call/order?priority=9&tenant=acme");
    const { trace_id, message_id } = agent.received[0].body;
    expect(nested).toMatchObject({
      trace_id,
      parent_id: message_id,
      priority: 9,
      tenant: "acme",
      source_agent: sidecar.id,
    });
  });

  test("does not open another's parent, tenant, task or sidecar", async () => {
    const theirs = await gateway.submit("order?delay=1h");
    const refusals = [
      await sidecar.post("/v1/call/lookup", 1, { "reach-parent": theirs }),
      await sidecar.post("/v1/call/lookup?tenant=globex", 1),
      await sidecar.get(`/v1/tasks/${theirs}?input=true`),
      await sidecar.get(`/v1/tasks/${theirs}/events`),
      await sidecar.post(`/v1/tasks/${theirs}/cancel`),
      await sidecar.post(`/v1/tasks/${theirs}/replay`),
    ];
    expect(refusals.map(({ status }) => status)).toEqual(refusals.map(() => 403));
    expect((await sidecar.get("/v1/tasks")).text).not.toContain(theirs);
    expect((await gateway.get("/v1/tasks", { authorization: `Bearer ${sidecar.token}` })).status).toBe(401);
    expect(agent.received).toEqual([]);
  });
});

test("agents can be listed, pinged and broadcast to", async () => {
  expect((await gateway.get("/v1/agents")).body.agents).toMatchObject([{ agent_id: sidecar.id, status: "active" }]);
  expect((await gateway.post(`/v1/agents/${sidecar.id}/ping`)).body).toMatchObject({ agent: sidecar.id });
  expect((await gateway.post("/v1/broadcast/order", 5)).body).toEqual({ outcomes: [{ agent: sidecar.id, result: 5 }] });
});
