import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { isAllowedHost } from "../../sidecar/webhooks.js";
import { failureOf, testMesh } from "../support/mesh.js";
import { runCli } from "../support/process.js";
import { serve } from "../support/serve.js";
import { freePort, until } from "../support/until.js";

test("a callback is signed, retried by whichever sidecar is left, and sent only to allowed hosts", async () => {
  const received = [];
  const origin = await serve(async (request, response) => {
    received.push({ path: request.url, headers: request.headers, body: await text(request) });
    response.writeHead(received.length === 1 ? 307 : 204, { location: "/elsewhere" }).end();
  });
  const { host } = new URL(origin);
  const mesh = await testMesh({ callback_hosts: host, lease: "2s" });
  const agent = await mesh.join({ agentId: "echo:t:1", capabilities: { echo: (input) => input } });

  const refused = await failureOf(agent.submit("echo", {}, { callback: `http://127.0.0.1:${await freePort()}/` }));
  expect(refused).toMatchObject({ code: "FORBIDDEN", message: expect.stringContaining("callback_hosts") });

  const task = await agent.submit("echo", { id: 9007199254740993n }, { callback: `http://${host}/done` });
  await until(() => received.length === 1);
  await agent.close();
  await mesh.join();
  await until(() => received.length === 2);

  const secret = (await runCli(["callback-secret"], { env: mesh.broker.env })).stdout.trim();
  const [first, second] = received;
  expect(new Webhook(secret).verify(second.body, second.headers)).toMatchObject({
    type: "task.completed",
    data: { id: task.id },
  });
  expect(second.body).toContain('"result":{"id":9007199254740993}');
  expect([second.path, second.headers["webhook-id"]]).toEqual(["/done", first.headers["webhook-id"]]);
  expect(second.headers.traceparent).toContain(task.traceId);
});

test.each([
  ["hooks.example", "https://hooks.example:8443/", true],
  ["hooks.example:443", "https://hooks.example:443/", true],
  ["hooks.example:443", "http://hooks.example/", false],
  ["*.hooks.example:8443", "https://a.hooks.example:8443/", true],
  ["*.hooks.example", "https://otherhooks.example/", false],
  ["回调.example", "https://回调.example/", true],
  ["[::1]:9000", "http://[::1]:9000/", true],
  ["*.", "https://hooks.example./", false],
])("the entry %s and the URL %s match: %s", (entry, url, expected) => {
  expect(isAllowedHost(new URL(url), [entry])).toBe(expected);
});
