import { buffer } from "node:stream/consumers";
import { context, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import * as sdk from "@opentelemetry/sdk-trace-base";
import { beforeAll, expect, test } from "vitest";
import { reply, spawnSidecar, webAgent } from "../http/support.js";
import { cleanUp } from "../support/cleanup.js";
import { failureOf, testMesh } from "../support/mesh.js";
import { runCli } from "../support/process.js";
import { serve } from "../support/serve.js";
import { until } from "../support/until.js";

async function collector() {
  const posts = [];
  const origin = await serve(async (request, response) => {
    posts.push({ url: request.url, type: request.headers["content-type"], body: await buffer(request) });
    response.end();
  });
  const spans = () =>
    posts
      .flatMap(({ body }) => JSON.parse(body).resourceSpans)
      .flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans));
  return { posts, spans, env: { OTEL_EXPORTER_OTLP_ENDPOINT: origin } };
}

/** Each span as the names from its root down. One whose parent is missing starts with that parent's id. */
function pathsOf(spans) {
  const byId = new Map(spans.map((span) => [span.spanId, span]));
  const pathOf = ({ name, parentSpanId: id }) => (id ? `${byId.has(id) ? pathOf(byId.get(id)) : id} > ${name}` : name);
  return spans.map(pathOf).sort();
}

let mesh;
beforeAll(async () => {
  mesh = await testMesh({ callback_hosts: "127.0.0.1" });
});

test("a collector sees one connected trace: HTTP client, workflow, HTTP agent, nested call, retry and callback", async () => {
  const otlp = await collector();
  const env = { ...otlp.env, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json", OTEL_BSP_SCHEDULE_DELAY: "50" };
  const [agent, hook] = await Promise.all([webAgent(), webAgent()]);
  const manifest = {
    agent_id: "web:t:1",
    endpoint: agent.url,
    capabilities: ["draft", { name: "lookup", idempotent: true }],
  };
  const [gateway, sidecar] = await Promise.all(
    [undefined, manifest].map((one) => spawnSidecar(mesh.broker, one, { env })),
  );
  agent.work = async ({ body, response }) => {
    if (body.capability === "lookup") return body.attempt === 1 ? reply(response, 503, { detail: "a secret" }) : {};
    return (await sidecar.post("/v1/call/lookup?backoff=1ms", {}, { "reach-parent": body.message_id })).body;
  };
  hook.work = () => ({});
  const [traceId, client] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];
  const workflow = { name: "mail", steps: { write: { capability: "draft" } } };
  const request = { workflow, input: "a secret" };
  const { body } = await gateway.post(`/v1/runs?callback=${hook.url}`, request, {
    traceparent: `00-${traceId}-${client}-01`,
  });
  expect((await gateway.finished(body.id)).state).toBe("completed");

  await until(() => otlp.spans().length >= 8);
  const spans = otlp.spans();
  const run = `${client} > submit workflow:mail`;
  const call = `${run} > submit draft > process draft > call lookup`;
  expect(pathsOf(spans)).toEqual([
    run,
    `${run} > callback`,
    `${run} > run workflow:mail`,
    `${run} > submit draft`,
    `${run} > submit draft > process draft`,
    call,
    `${call} > process lookup`,
    `${call} > process lookup`,
  ]);
  expect(new Set(spans.map((span) => span.traceId))).toEqual(new Set([traceId]));
  expect(spans.filter(({ status }) => status.code === 2).map(({ name }) => name)).toEqual(["process lookup"]);
  expect(JSON.stringify(spans)).not.toContain("secret");
  const nameOf = ({ headers }) =>
    spans.find(({ spanId }) => headers.traceparent === `00-${traceId}-${spanId}-01`)?.name;
  expect([...agent.received, ...hook.received].map(nameOf)).toEqual([
    "process draft",
    "process lookup",
    "process lookup",
    "callback",
  ]);

  const journey = (await gateway.get(`/v1/traces/${body.id}`)).body;
  expect(journey).toMatchObject({ trace_id: traceId, focus: body.id, state: "completed" });
  expect(journey.hops).toMatchObject([
    { kind: "run", children: [{ step: "write", children: [{ kind: "call", attempt: 2 }] }] },
  ]);
});

test("a command sends its spans before it exits, as protobuf by default, and refuses gRPC", async () => {
  const otlp = await collector();
  const env = { ...mesh.broker.env, ...otlp.env, OTEL_SERVICE_NAME: "nightly-job" };
  const [, grpc] = await Promise.all([
    runCli(["call", "missing", "{}"], { env }),
    runCli(["agents"], { env: { ...env, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" } }),
  ]);
  expect(otlp.posts).toMatchObject([{ url: "/v1/traces", type: "application/x-protobuf" }]);
  for (const text of ["nightly-job", "call missing", "NO_CANDIDATE"])
    expect(otlp.posts[0].body.includes(text)).toBe(true);
  expect(grpc).toMatchObject({ code: 1, stderr: expect.stringContaining("http/protobuf") });
});

test("embedded, spans join the host's own, and follow the host's sampler", async () => {
  const exporter = new sdk.InMemorySpanExporter();
  const root = { shouldSample: (_context, _id, name) => ({ decision: name === "call quiet" ? 0 : 2 }) };
  const sampler = new sdk.ParentBasedSampler({ root });
  const tracer = trace.getTracer("host");
  const inSpan = (name, work) => tracer.startActiveSpan(name, (span) => work().finally(() => span.end()));
  const capabilities = {
    outer: (_, ctx) => inSpan("think", () => ctx.call("inner", {})),
    quiet: (_, ctx) => ctx.call("inner", {}),
    inner: () => 1,
    broken: () => Promise.reject(new Error("no")),
  };
  const agent = await mesh.join({ agentId: "host:t:1", capabilities });
  trace.setGlobalTracerProvider(
    new sdk.BasicTracerProvider({ sampler, spanProcessors: [new sdk.SimpleSpanProcessor(exporter)] }),
  );
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  cleanUp(() => [trace, context].map((api) => api.disable()));

  await agent.call("quiet", {});
  const task = await inSpan("request", () => agent.submit("outer", {}));
  await task.result();
  const { traceId } = await failureOf(agent.call("broken", {}));
  await until(() => exporter.getFinishedSpans().length >= 8);
  const spans = exporter.getFinishedSpans();
  const plain = spans.map((span) => ({
    name: span.name,
    ...span.spanContext(),
    parentSpanId: span.parentSpanContext?.spanId,
  }));
  expect(pathsOf(plain)).toHaveLength(8);
  expect(pathsOf(plain)).toContain("request > submit outer > process outer > think > call inner > process inner");
  expect(plain.find(({ name }) => name === "request").traceId).toBe(task.traceId);
  expect(plain.find(({ name }) => name === "call broken")).toMatchObject({ traceId, parentSpanId: undefined });
  expect(spans.find(({ name }) => name === "process broken").status.code).toBe(SpanStatusCode.ERROR);
  expect(spans.find(({ name }) => name === "process outer")).toMatchObject({
    kind: SpanKind.CONSUMER,
    attributes: { "messaging.system": "nats", "messaging.operation.type": "process", "messaging.message.id": task.id },
  });
});
