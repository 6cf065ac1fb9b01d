import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { failureOf, testMesh } from "../support/mesh.js";
import { launchCli } from "../support/process.js";

test("the MCP example offers its allowed tools, from any working folder", async () => {
  const mesh = await testMesh();
  const manifest = fileURLToPath(new URL("../../examples/mcp-server/agent.yaml", import.meta.url));
  await launchCli(["sidecar", manifest, "--port", "0"], { env: mesh.broker.env }).waitFor("is ready");
  const caller = await mesh.join();

  await caller.call("stock.reserve", { item: "tea", count: 20 });
  expect(await caller.call("stock.check", { item: "tea" })).toEqual({ item: "tea", left: 100 });
  expect((await failureOf(caller.call("stock.reserve", { item: "coffee", count: 9 }))).message).toContain("Only 8");
  expect((await failureOf(caller.call("stock.wipe", {}))).code).toBe("NO_CANDIDATE");
});
