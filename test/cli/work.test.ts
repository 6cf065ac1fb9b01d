import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { connect, type Mesh, PermanentError } from "../../sdk/index.js";
import { type TestBroker, testBroker } from "../support/broker.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { CLI, launch, launchCli, runCli } from "../support/process.js";
import { until } from "../support/until.js";

const ID = "clerk:工单:one";
let broker: TestBroker;
let mesh: Mesh;
const hanging = new Map();

beforeAll(async () => {
  broker = await testBroker();
  mesh = await connect({
    dir: broker.dir,
    agentId: ID,
    capabilities: {
      echo: (input) => input,
      envelope: { constraints: ["region=south"], handler: (_, { envelope }) => envelope },
      words(_, { emit }) {
        for (const chunk of ["你", "好\u001b[2J", { n: 1 }]) emit(chunk);
        return "end";
      },
      async stumble(_, { emit, envelope }) {
        if (envelope.attempt === 1) throw await emit("half").then(() => new Error("midway"));
      },
      fail: () => Promise.reject(new PermanentError("no stock")),
      hang: (name, { signal }) => new Promise(() => hanging.set(name, signal)),
      ask: (_, { ask }) => ask("Which?"),
    },
  });
  cleanUp(() => mesh.close({ grace: 0 }));
});

const cli = (line, ...more) => runCli([...line.split(" "), ...more], { env: broker.env });
const json = async (line, ...more) => JSON.parse((await cli(`${line} --json`, ...more)).stdout);

function file(content) {
  const path = join(tempDir(), "payload.json");
  writeFileSync(path, content);
  return `@${path}`;
}

describe("call", () => {
  test("takes its payload from an argument, a file as Windows saves it, or a pipe, and keeps every digit", async () => {
    const payload = '{"id":9007199254740993,"text":"你好"}';
    const printed = '{\n  "id": 9007199254740993,\n  "text": "你好"\n}\n';
    expect(await cli("call echo", payload)).toEqual({ code: 0, stdout: printed, stderr: "" });
    expect((await cli("call echo", file(`\ufeff${printed.replaceAll("\n", "\r\n")}`))).stdout).toBe(printed);
    const piped = launch("sh", ["-c", 'echo "$2" | "$0" "$1" call echo', process.execPath, CLI, payload], {
      env: broker.env,
    });
    expect([await piped.exited, piped.stdout()]).toEqual([0, printed]);
  });

  test("passes its options on", async () => {
    const traceId = "0af7651916cd43dd8448eb211c80319c";
    const options = `-p high --tenant 甲 --attr region=south --requires echo --requires fail --trace-id ${traceId} -k key-1`;
    expect(await json(`call envelope ${options} --timeout 30s --target ${ID}`)).toMatchObject({
      agent: ID,
      trace_id: traceId,
      result: { priority: 8, tenant: "甲", idempotency_key: "key-1" },
    });
  });

  test("streams text as text, without what would steer the terminal", async () => {
    expect((await cli("call words --stream")).stdout).toBe('你好\n{"n":1}\n"end"\n');
  });

  test("says that chunks are void, also if the retry sends none", async () => {
    const { stdout, stderr } = await cli("call stumble --stream --retries 1 --backoff 1ms");
    expect([stdout, stderr]).toEqual(["half\n", "Attempt 2 starts over. The chunks above are void.\n"]);
  });

  test.each([
    [["call echo", "{text:1}"], /^INVALID_INPUT: The payload is not valid JSON.*single quotes/],
    [["call echo --timeout 30"], /timeout: 30 has no unit/],
    [["call echo --attr region"], /name=value/],
    [["call echo @/no/such/file.json"], /file.json cannot be read/],
    [["call ecko"], /^NO_CANDIDATE: .*echo/],
    [["task no-such-task"], /^NOT_FOUND: /],
  ])("%j fails with one line", async (args, message) => {
    const { code, stdout, stderr } = await cli(...args);
    expect([code, stdout, stderr.trim().split("\n")]).toEqual([1, "", [expect.stringMatching(message)]]);
  });

  test("refuses a file in another encoding rather than garble it", async () => {
    expect((await cli("call echo", file(Buffer.from([0x22, 0xc4, 0xe3, 0x22])))).stderr).toMatch(/not UTF-8/);
  });

  test("is cancelled at the agent by Ctrl-C", async () => {
    const call = launchCli(["call", "hang", '"call"'], { env: broker.env });
    const signal = await until(() => hanging.get("call"));
    call.kill("SIGINT");
    expect(await call.exited).toBe(130);
    await until(() => signal.aborted);
  });
});

describe("tasks", () => {
  test("submit prints an id that the other commands take", async () => {
    const submitted = await runCli(["submit", "words", "-", "-k", "words-1"], { env: broker.env, input: '{"a":1}' });
    const id = submitted.stdout.trim();
    expect(await json("submit words -k words-1", '{"a":1}')).toMatchObject({ id, duplicate: true });
    expect((await cli(`task events ${id}`)).stdout).toMatch(/你好\n\{"n":1\}\n.*completed.*"end"\n$/s);
    expect((await cli(`task ${id}`)).stdout).toMatch(/^state +completed$.*^input +\{"a":1\}$.*^result +"end"$/ms);
    const replayed = await json(`task replay ${id}`);
    expect(replayed.id).not.toBe(id);
    expect(await cli(`task wait ${replayed.id}`)).toMatchObject({ code: 0, stdout: '"end"\n' });
  });

  test("a failed task exits with 1, and is listed and retried", async () => {
    const failed = await cli("submit fail --wait");
    expect(failed).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(/AGENT_ERROR: .*no stock/) });
    const [id] = failed.stderr.match(/[0-9a-f]{32}/);
    expect((await cli("task list --state failed")).stdout).toMatch(
      new RegExp(`^ID .*\n${id} +failed +fail .*AGENT_ERROR\n$`),
    );
    expect(await json(`task retry ${id}`)).toMatchObject({ id, state: expect.not.stringMatching("failed") });
  });

  test("a wait that runs out exits with 2, and the task can be cancelled", async () => {
    const waited = await cli("submit hang --wait-for 50ms --json", '"task"');
    expect(waited.code).toBe(2);
    const { id } = JSON.parse(waited.stdout);
    await cli(`task cancel ${id}`);
    expect((await mesh.task(id).wait()).state).toBe("cancelled");
  });

  test("a question is answered", async () => {
    const task = await mesh.submit("ask");
    await until(async () => (await task.status()).state === "input_required");
    expect((await cli(`task answer ${task.id}`, '"这个"')).stdout).toContain('"Which?" → "这个"');
    expect(await task.result()).toBe("这个");
  });
});

test("agents, ping and broadcast", async () => {
  expect((await cli("agents")).stdout).toMatch(/^AGENT .*\nclerk:工单:one +active .*envelope \(region=south\)/);
  expect(await json(`ping ${ID}`)).toMatchObject({ agent: ID });
  expect(await json("broadcast echo", "[1]")).toEqual({ outcomes: [{ agent: ID, result: [1] }] });
  expect(await cli("broadcast fail")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/one +AGENT_ERROR: .*no stock/),
  });
});
