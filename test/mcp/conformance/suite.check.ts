// Run by .ci/check-mcp, which installs the official conformance suite and the Node 24 that it needs.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { beforeAll, expect, test } from "vitest";
import { adaptedSidecar, apiOf, nodeCommand } from "../../support/adapted.js";
import { cleanUp } from "../../support/cleanup.js";
import { testMesh } from "../../support/mesh.js";
import { launch } from "../../support/process.js";

const { CONFORMANCE_NODE = "", CONFORMANCE_SUITE = "" } = process.env;

const BOTH = [
  "tools-list",
  ...["simple-text", "image", "audio", "embedded-resource", "mixed-content", "error", "with-progress"].map(
    (name) => `tools-call-${name}`,
  ),
  "json-schema-2020-12",
  "server-sse-multiple-streams",
  "dns-rebinding-protection",
];
const SCENARIOS = {
  "2025-11-25": [
    ...BOTH,
    "server-initialize",
    "server-session-lifecycle",
    "ping",
    "tools-call-elicitation",
    "elicitation-sep1034-defaults",
    "elicitation-sep1330-enums",
  ],
  "2026-07-28": [
    ...BOTH,
    "http-header-validation",
    ...[
      "basic-elicitation",
      "request-state",
      "multi-round",
      "missing-input-response",
      "result-type",
      "unsupported-methods",
      "tampered-state",
      "ignore-extra-params",
      "validate-input",
    ].map((name) => `input-required-result-${name}`),
  ],
};

let url;

beforeAll(async () => {
  const { broker } = await testMesh();
  await adaptedSidecar(broker, { mcp: nodeCommand(new URL("./fixture-server.mjs", import.meta.url)) });
  const gateway = await apiOf(broker);
  // The suite cannot send a token, so this adds one and changes nothing else.
  const front = createServer((incoming, outgoing) => {
    const options = { method: incoming.method, headers: { ...incoming.headers, ...gateway.headers } };
    const onward = request(`${gateway.url}/mcp`, options, (answer) => {
      outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.pipe(outgoing);
    });
    outgoing.on("close", () => onward.destroy());
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => front.close().closeAllConnections());
  url = `http://127.0.0.1:${front.address().port}/mcp`;
});

test.each(Object.entries(SCENARIOS).flatMap(([version, names]) => names.map((name) => [version, name])))(
  "%s %s",
  async (version, scenario) => {
    const suite = launch(CONFORMANCE_NODE, [
      CONFORMANCE_SUITE,
      "server",
      "--url",
      url,
      "--spec-version",
      version,
      "--scenario",
      scenario,
    ]);
    expect(await suite.exited, suite.output()).toBe(0);
    expect(suite.output()).toMatch(/Passed: ([1-9]\d*)\/\1, 0 failed, 0 warnings/);
  },
);
