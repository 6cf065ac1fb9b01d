import { expect, test } from "vitest";
import { startA2aAgent } from "../support/a2a-agent.mjs";
import { adaptedSidecar, apiOf, MCP_SERVER } from "../support/adapted.js";
import { cleanUp } from "../support/cleanup.js";
import { testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { launchPythonAgent } from "./support.js";

const PYTHON_AGENT = `
from agent_reach import Agent, Context
agent = Agent()

@agent.capability("签名")
def sign(text: str, ctx: Context) -> dict[str, str]:
    return {"text": f"{text} from {ctx.call('city')}", "traceparent": ctx.traceparent}

agent.run()
`;

const WORKFLOW = `
name: four-kinds
steps:
  typescript: { capability: welcome, input: { name: "\${input.name}" } }
  python: { capability: 签名, needs: [typescript], input: { text: "\${steps.typescript.text}" } }
  a2a: { capability: shout, needs: [python], input: "\${steps.python.text}" }
  mcp: { capability: word_count, needs: [a2a], input: { text: "\${steps.a2a}" } }
`;

test("one workflow runs a TypeScript, a Python, an A2A and an MCP agent under one trace", async () => {
  const { broker, join } = await testMesh();
  const crier = await startA2aAgent();
  cleanUp(() => crier.close());
  const welcome = ({ name }, { traceparent }) => ({ text: `Hello ${name}`, traceparent });
  const [mesh, python, gateway] = await Promise.all([
    join({ agentId: "typescript:kinds:1", capabilities: { welcome, city: () => "广州" } }),
    launchPythonAgent(broker, "python:kinds:1", ["-c", PYTHON_AGENT]),
    apiOf(broker),
    adaptedSidecar(broker, { agent_id: "a2a:kinds:1", a2a: crier.url }),
    adaptedSidecar(broker, { agent_id: "mcp:kinds:1", mcp: MCP_SERVER }),
  ]);
  await python.waitFor("is ready");

  const run = await mesh.run(WORKFLOW, { name: "Ada" });
  const steps = await run.result();
  expect([steps.a2a, steps.mcp.words]).toEqual(["HELLO ADA FROM 广州", 4]);

  // As each agent saw it in its own process and protocol.
  const seen = [steps.typescript, steps.python, crier.started[0], steps.mcp];
  expect(seen.map(({ traceparent }) => traceparent.split("-")[1])).toEqual(Array(4).fill(run.traceId));

  const outline = ({ capability, agent, children }) => [capability, agent, ...children.map(outline)];
  const { hops } = await until(async () => {
    const journey = await (await gateway.fetch(`${gateway.url}/v1/traces/${run.traceId}`)).json();
    return journey.hops[0].state === "completed" && journey.hops[0].children[1].children.length > 0 && journey;
  });
  expect(hops).toHaveLength(1);
  expect(hops[0].children.map(outline)).toEqual([
    ["welcome", "typescript:kinds:1"],
    ["签名", "python:kinds:1", ["city", "typescript:kinds:1"]],
    ["shout", "a2a:kinds:1"],
    ["word_count", "mcp:kinds:1"],
  ]);
});
