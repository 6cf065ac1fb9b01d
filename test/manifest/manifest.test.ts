import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { readManifest } from "../../cli/read-manifest.js";
import { parseDocument } from "../../protocol/document.js";
import { stringifyJson } from "../../protocol/json.js";
import { specOf } from "../../protocol/manifest.js";
import { writeManifest } from "../http/support.js";
import { runCli } from "../support/process.js";

const load = async (content) => specOf(await readManifest(writeManifest(content)));
const parse = (text) => parseDocument(z.unknown(), text, "file").value;

const FULL = `agent_id: 客服:retail:prod-01
endpoint: http://127.0.0.1:7002/receive
version: 1.10
rate_limit: 600/m
queue_limit: "5"
headers:
capabilities:
  - 工单创建
  - Invoice OCR
  - 007
  - name: render
    constraints: frames<=100
    preemptible: yes
    timeout: 2m
skills:
  - { domain: report, action: summarize, timeout: auto }
`;

describe("a manifest", () => {
  test("means what its author wrote", async () => {
    expect(await load(FULL)).toMatchObject({
      agent_id: "客服:retail:prod-01",
      version: "1.10",
      capacity: 20,
      queue_limit: 5,
      rate_limit: { count: 600, per_ms: 60_000 },
      capabilities: [
        { name: "工单创建", idempotent: false },
        { name: "invoice ocr" },
        { name: "007" },
        { name: "render", constraints: ["frames<=100"], idempotent: true, timeout_ms: 120_000 },
        { name: "report.summarize", timeout_ms: "auto" },
      ],
    });
  });

  test.each([
    ["a BOM and CRLF", `\uFEFF${FULL.replaceAll("\n", "\r\n")}`],
    ["CR alone", FULL.replaceAll("\n", "\r")],
    ["document markers", `---\n${FULL}---\n`],
  ])("is the same with %s", async (_, text) => expect(await load(text)).toEqual(await load(FULL)));

  test("in JSON with tabs, a bare name takes its group and an open instance", async () => {
    const text = JSON.stringify({ agent_id: "digest", group: "news", load_metric: "concurrent_requests" }, null, "\t");
    expect((await load(text)).agent_id).toBe("digest:news:*");
  });

  test.each([
    ["agent_id: a\ncapacty: 3", /:2:1: .*Did you mean "capacity"/],
    ["agentId: a", /Did you mean "agent_id"/],
    ["agent_id: a\ncapabilities:\n  - { name: x, timeout: 30 }", /:3:16: capabilities\[0\].timeout: .*30s/],
    [
      'agent_id: a\ncapabilities:\n  - name: x\n    constraints: ["a=1", "b<"]',
      /:4:26: capabilities\[0\].constraints\[1\]/,
    ],
    ["agent_id: a\ncapabilities: [{ name: x, input_schema: { type: text } }]", /input_schema/],
    ["agent_id: a\ncapabilities: [x, X]", /:2:19: .*offered twice/],
    ["agent_id: a\ncapabilities: [意图识别，工单创建]", /:2:16: .*full-width comma/],
    ["agent_id: a\ncapabilities: [{ name: x, preemptible: true, idempotent: false }]", /must be idempotent/],
    ["agent_id: a\nendpoint: 127.0.0.1:7001", /:2:1: endpoint: must be an http/],
    ["agent_id: a\nrate_limit: 10", /like 10\/s/],
    ["agent_id: a\nheaders: { X-Key: $NOT_SET_ANYWHERE }", /NOT_SET_ANYWHERE is not set/],
    ["agent_id: a\nheaders: { Content-Length: 5 }", /set by the sidecar/],
    ["agent_id: gateway:mesh:one", /mesh's own members/],
    ["agent_id: a\nagent_id: b", /:2:1: .*appears twice/],
    ["agent_id: a\n\tweight: 1", /:\d:\d+: This is not valid YAML/],
    ["agent_id: a\n---\nagent_id: b", /second document/],
    ["```yaml\nagent_id: a\n```", /:1:1: .*code fence/],
    ['// mine\n{"agent_id": "a"}', /comment must start with #/],
    ["agent_id: a\nweight:\u00a01", /:2:1: .*no-break/],
    ["agent_id: a\nweight：1", /:2:1: .*full-width colon/],
    ["# nothing yet\n", /is empty/],
    [Buffer.from("\uFEFFagent_id: a", "utf16le"), /UTF-8/],
    [`# ${"x".repeat(2 ** 20)}`, /1 MiB/],
  ])("with mistake %# is refused with its place and the fix", async (text, message) => {
    await expect(load(text)).rejects.toThrow(message);
  });

  test("`sidecar --check` prints the card or the mistake, and needs no mesh", async () => {
    const check = (text) => runCli(["sidecar", writeManifest(text), "--check"]);
    const [good, bad] = await Promise.all([check(FULL), check("agent_id: a\nwieght: 1")]);
    expect([good.code, JSON.parse(good.stdout).version]).toEqual([0, "1.10"]);
    expect([bad.code, bad.stderr]).toEqual([
      1,
      expect.stringMatching(/^INVALID_INPUT: .*agent.yaml:2:1: .*"weight"\?\n$/),
    ]);
  });
});

describe("a document", () => {
  test("keeps any JSON value, 64-bit integers included", () => {
    const huge = fc.bigInt({ min: 2n ** 53n, max: 2n ** 64n });
    const leaves = fc.oneof(huge, fc.integer(), fc.string({ unit: "grapheme" }), fc.boolean(), fc.constant(null));
    const value = fc.array(fc.dictionary(fc.stringMatching(/^[a-z0-9 ]{1,6}$/), leaves, { noNullPrototype: true }));
    fc.assert(
      fc.property(value, (given) => void expect(parse(stringifyJson(given, 2))).toEqual(given)),
      { seed: 3 },
    );
  });

  test("expands anchors, but not without bound", () => {
    expect(parse("a: &a { x: 1 }\nb: { <<: *a, y: 2 }").b).toEqual({ x: 1, y: 2 });
    const levels = Array.from({ length: 12 }, (_, n) => `l${n + 1}: &l${n + 1} [${`*l${n}, `.repeat(9)}]`);
    expect(() => parse(["l0: &l0 [x]", ...levels].join("\n"))).toThrow(/aliases/);
    expect(() => parse("a: &a [*a]")).toThrow(/its own anchor/);
    expect(() => parse("[".repeat(20_000) + "]".repeat(20_000))).toThrow(/^file:1:/);
  });
});
