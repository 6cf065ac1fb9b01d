import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { reply, spawnSidecar, webAgent } from "../http/support.js";
import { observerOf } from "../observe/support.js";
import { testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";

const argumentsOf = ({ pid }) =>
  process.platform === "linux" ? readFileSync(`/proc/${pid}/cmdline`) : execFileSync("ps", ["-ww", "-p", String(pid)]);

test("no secret shows in a log, an error, a trace, a card or a process's arguments", async () => {
  const mesh = await testMesh({ callback_hosts: "127.0.0.1" });
  const [agent, hook, operator] = await Promise.all([webAgent(), webAgent(), observerOf(mesh, { chores: false })]);
  const manifest = {
    agent_id: "vault:t:1",
    endpoint: `${agent.url.replace("//", "//me:s3cret-password@")}/work?key=s3cret-query`,
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the manifest names an environment variable
    headers: { "x-api-key": "${AGENT_KEY}" },
    capabilities: ["open"],
  };
  const env = { AGENT_KEY: "s3cret-header", REACH_TOKEN: "s3cret-token-of-the-api", REACH_LOG_LEVEL: "trace" };
  const sidecar = await spawnSidecar(mesh.broker, manifest, { env });
  const authorization = `Bearer ${env.REACH_TOKEN}`;
  const shown = [];
  const post = async (path, token = authorization) => {
    const answer = await sidecar.post(path, {}, { authorization: token });
    shown.push(answer.text);
    return answer.body;
  };

  hook.work = ({ response }) => reply(response, 500, {});
  agent.work = ({ response }) => reply(response, 500, {});
  const { id } = await post(`/v1/submit/open?callback=${hook.url}/s3cret-path`);
  await sidecar.waitFor("A callback failed");
  agent.work = ({ request }) => void request.socket.destroy();
  await post("/v1/call/open");
  await post("/v1/call/open", "Bearer s3cret-but-wrong");
  await post(`/v1/submit/open?callback=http://localhost:${hook.port}/s3cret-path`);
  await agent.stop();
  await post("/v1/call/open?timeout=300ms");
  await until(async () => (await operator.history()).hops.length >= 3);
  const { hops } = await operator.history();
  for (const hop of hops) shown.push(JSON.stringify(await operator.journey(hop.id)));
  for (const path of [`/v1/tasks/${id}`, "/v1/agents?all=true", "/metrics", "/readyz"]) {
    shown.push((await sidecar.get(path, { authorization })).text);
  }
  shown.push(sidecar.output(), argumentsOf(sidecar), argumentsOf(mesh.broker));

  const [{ headers, body }] = agent.received;
  expect(headers["x-api-key"]).toBe(env.AGENT_KEY);
  const everything = shown.join("\n");
  for (const secret of [/.*s3cret.*/, /\bS[UAO][A-Z2-7]{56}\b/, /eyJ0eXAi/, body.report_url.split("/").at(-1)]) {
    expect(everything.match(secret)?.[0]).toBeUndefined();
  }
});
