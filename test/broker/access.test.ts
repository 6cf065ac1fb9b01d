import { readFileSync } from "node:fs";
import { connect, credsAuthenticator, headers } from "nats";
import { beforeAll, describe, expect, test } from "vitest";
import { Broker } from "../../broker/connection.js";
import { INBOX_STREAM, INDEX_BUCKET, INDEX_STREAM, TASK_STREAM } from "../../broker/layout.js";
import { type Applicant, obtainTicket } from "../../broker/ticket.js";
import { principalOf, subjects } from "../../protocol/subjects.js";
import { connectionTo, type TestBroker, testBroker } from "../support/broker.js";
import { cleanUp } from "../support/cleanup.js";
import { until } from "../support/until.js";

let server: TestBroker;
let operator: Broker;

const member = (applicant: Applicant) => connectionTo(server, applicant);

async function stock(credsFile: string) {
  const nc = await connect({ servers: server.url, authenticator: credsAuthenticator(readFileSync(credsFile)) });
  cleanUp(() => nc.close());
  return nc;
}

const messagesIn = async (stream: string) => (await operator.jsm.streams.info(stream)).state.messages;

beforeAll(async () => {
  server = await testBroker();
  operator = await member({ role: "operator" });
});

test("nobody connects without credentials, or with another mesh's", async () => {
  await expect(connect({ servers: server.url })).rejects.toThrow(/Authorization Violation/);
  await expect(Broker.connect({ id: "a:b:c", servers: [server.url] })).rejects.toThrow(/needs credentials/);
  const other = await testBroker();
  const ticket = await obtainTicket({ dir: other.dir, natsUrl: server.url }, { role: "operator" });
  await expect(Broker.connect(ticket)).rejects.toMatchObject({ code: "UNAUTHORIZED" });
});

describe("a sidecar's credentials", () => {
  const id = "写手:内容.部:一号";
  const self = `${principalOf(id)}.x`;
  const other = "writer:content.b.x";

  test("send under their own id, in any script, and get the answer", async () => {
    const agent = await member({ agentId: id });
    operator.listen(subjects.registry("register", "*.*.*"), (request) => operator.answer(request, "welcome"));
    await operator.nc.flush();
    expect((await agent.nc.request(subjects.registry("register", self))).string()).toBe("welcome");
    expect((await agent.js.publish(subjects.task("t"), "{}")).stream).toBe(TASK_STREAM);
  });

  test.each([
    subjects.registry("register", other),
    subjects.peer(self, other),
    subjects.gossip("announce", other),
    subjects.admin("policy", self),
    subjects.index("agent.a.b.c"),
    subjects.pulse("heartbeat"),
    subjects.bell(subjects.chore),
    subjects.public("submit", "translate"),
    subjects.client("local", "call", "translate"),
    `$KV.${INDEX_BUCKET}.agent.a.b.c`,
    `$JS.API.STREAM.PURGE.${INDEX_STREAM}`,
    `$JS.API.STREAM.PURGE.${TASK_STREAM}`,
    `$JS.API.STREAM.UPDATE.${TASK_STREAM}`,
    `$JS.API.STREAM.DELETE.${TASK_STREAM}`,
    "$JS.API.STREAM.CREATE.MINE",
  ])("cannot publish to %s", async (subject) => {
    const agent = await member({ agentId: id });
    await expect(agent.nc.request(subject, "{}")).rejects.toThrow(/Permissions Violation/);
  });

  test.each([subjects.peer(other, "*.*.*"), "_INBOX.writer:content.b.>", "_INBOX.>", "reach.call.>", ">"])(
    "cannot listen on %s",
    async (subject) => {
      const agent = await member({ agentId: id });
      const troubles: unknown[] = [];
      agent.on("trouble", (error) => troubles.push(error)).listen(subject, () => undefined);
      expect(String(await until(() => troubles[0]))).toMatch(/Permissions Violation/);
    },
  );
});

describe("a plain client", () => {
  test("reaches a gateway under a name that the broker states", async () => {
    const gateway = await member({ role: "gateway" });
    gateway.listen(subjects.client("*", "call", ">"), (request) => request.respond(request.subject));
    await gateway.nc.flush();
    const client = await stock(server.clientCreds);
    expect((await client.request("reach.call.工单.创建")).string()).toBe("reach.client.local.call.工单.创建");
    await expect(client.request(subjects.client("other", "call", "x"))).rejects.toThrow("503");
  });

  test("has its submission stored under its name", async () => {
    const client = await stock(server.clientCreds);
    const { seq } = (await client.request("reach.submit.translate", "{}")).json<{ seq: number }>();
    const stored = await operator.jsm.streams.getMessage(INBOX_STREAM, { seq });
    expect(stored?.subject).toBe("reach.client.local.submit.translate");
  });

  test("reaches no storage, directly or through a reply subject", async () => {
    const client = await stock(server.clientCreds);
    const before = [await messagesIn(TASK_STREAM), await messagesIn(INDEX_STREAM)];
    const targets = [subjects.task("t"), `$KV.${INDEX_BUCKET}.policy.x`, subjects.client("other", "submit", "x")];
    for (const target of targets) {
      await expect(client.request(target, "{}")).rejects.toThrow("503");
      const echoed = client.subscribe(target, { max: 1 });
      client.publish("reach.submit.translate", "{}", { reply: target });
      // The receipt comes back inside the client's own account.
      for await (const receipt of echoed) expect(receipt.json()).toMatchObject({ stream: INBOX_STREAM });
    }
    await expect(client.jetstreamManager()).rejects.toThrow();
    expect([await messagesIn(TASK_STREAM), await messagesIn(INDEX_STREAM)]).toEqual(before);
    expect(await operator.jsm.streams.getMessage(INBOX_STREAM, { last_by_subj: targets[2] })).toBeNull();
  });

  test.each([
    { "Nats-Rollup": "all" },
    { "Nats-Rollup": "sub" },
    { "Nats-Schedule": "@every 1s", "Nats-Schedule-Target": "reach.submit.translate" },
    { "Nats-TTL": "1s" },
    { "Nats-Incr": "+1" },
    { "Nats-Batch-Id": "b", "Nats-Batch-Sequence": "1", "Nats-Batch-Commit": "1" },
    { "Nats-Expected-Last-Sequence": "999999" },
    { "Nats-Expected-Stream": TASK_STREAM },
  ])("changes nothing in the inbox with the headers %o", async (fields) => {
    const client = await stock(server.clientCreds);
    await operator.js.publish("reach.submit.translate", "{}");
    const before = await messagesIn(INBOX_STREAM);
    const sent = headers();
    for (const [name, value] of Object.entries(fields)) sent.set(name, value);
    expect(
      (await client.request("reach.submit.translate", "{}", { headers: sent, timeout: 20_000 })).json(),
    ).toHaveProperty("error");
    expect(await messagesIn(INBOX_STREAM)).toBe(before);
  });

  test("cannot suppress another's submission with the same message id", async () => {
    const client = await stock(server.clientCreds);
    const sent = headers();
    sent.set("Nats-Msg-Id", "order-1");
    const submit = async (nc) =>
      (await nc.request("reach.submit.translate", "{}", { headers: sent, timeout: 20_000 })).json().seq;
    const other = await stock(server.operatorCreds);
    expect(new Set(await Promise.all([client, other].map(submit))).size).toBe(2);
  });
});

test("the stock package, as operator, uses the public subjects and reads the index", async () => {
  await operator.js.publish(`$KV.${INDEX_BUCKET}.capability.x`, '{"v":1}');
  const nc = await stock(server.operatorCreds);
  expect((await nc.request("reach.submit.translate", "{}")).json()).toMatchObject({ stream: INBOX_STREAM });
  const index = await nc.jetstream().views.kv(INDEX_BUCKET, { bindOnly: true });
  const keys = [];
  for await (const key of await index.keys()) keys.push(key);
  expect(keys).toEqual(["capability.x"]);
  expect((await index.get("capability.x"))?.json()).toEqual({ v: 1 });
});
