import { beforeAll, expect, test } from "vitest";
import { accept, invite } from "../../broker/federation/invitation.js";
import { LeafNode } from "../../broker/federation/leaf-node.js";
import { PeerBook } from "../../broker/federation/peer-book.js";
import { randomId } from "../../broker/random-id.js";
import { Payload } from "../../protocol/payload.js";
import { Channel } from "../../sidecar/federation/channel.js";
import { listDenials } from "../../sidecar/routing/audit.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { failureOf } from "../support/mesh.js";
import { until } from "../support/until.js";
import { federate, federatedMesh } from "./support.js";

let eu;
let channel;
let invitation;
let secretsRead = 0;

/** The far end of a link with no bridge behind it, so that a test can say what no bridge would. */
async function dial(change = (link) => link) {
  const book = new PeerBook(tempDir());
  const peer = accept(book, "eu", [], invitation);
  const problems: string[] = [];
  const leaf = await LeafNode.start(book, { ...peer, link: change(peer.link) }, (problem) => problems.push(problem));
  cleanUp(() => leaf.close());
  return { channel: new Channel(leaf.nc, leaf.sides), problems };
}

const workFor = (capability, extra = {}) => ({
  id: randomId(),
  capability,
  requires: [],
  priority: 5,
  timeout: 30_000,
  traceparent: "",
  ...extra,
});
const offered = async () => (await channel.ask("hello", { edition: "" })).body.offers.map(({ name }) => name);
const submit = (work, input = Payload.NULL) => channel.ask("submit", { work, failure: 0 }, input);

async function call(work, input = Payload.NULL) {
  const { body, payloads } = await channel.ask("call", { delivery: randomId(), stream: false, work }, input);
  if (body.end.error) throw body.end.error;
  return payloads[0].value;
}

beforeAll(async () => {
  const [host, asia] = await Promise.all([federatedMesh("eu"), federatedMesh("asia")]);
  eu = host;
  const secret = () => ++secretsRead;
  const envelope = (_, ctx) => ctx.envelope;
  await eu.join({ agentId: "open:eu:1", capabilities: { "report.daily": envelope, "report.weekly": envelope } });
  await eu.join({ agentId: "vault:eu:1", capabilities: { "vault.read": secret } });
  await asia.join({ agentId: "far:asia:1", capabilities: { "report.far": secret } });
  await eu.operator.directory.admin("dictionary-apply", {
    dictionary: { aliases: { "report.alias": "vault.read" }, intents: { "report.intent": ["vault.read"] } },
  });
  await federate(asia, ["report.far"], eu, []);
  invitation = await invite(eu.book, "us", ["report.*"], { listen: "0", tls: true });
  ({ channel } = await dial());
  await Promise.all([eu.sees("asia", "report.far"), until(offered)]);
});

test("a peer sees only what this mesh's own agents offer and the list covers", async () => {
  expect(await offered()).toEqual(["report.daily", "report.weekly"]);
});

test("an unexported capability is refused under every name, and the denial is recorded", async () => {
  const names = ["vault.read", "VAULT.READ", "report.alias", "report.intent", "*", "*.read", "report.*"];
  const works = [...names.map((name) => workFor(name)), workFor("report.daily", { requires: ["vault.read"] })];
  for (const work of works) {
    for (const send of [call, submit]) expect((await failureOf(send(work))).code).toBe("FORBIDDEN");
  }
  expect(secretsRead).toBe(0);
  const denials = await until(async () => {
    const all = await listDenials(eu.operator.broker, { limit: 100 });
    return all.length > 0 && all;
  });
  expect(denials).toContainEqual(expect.objectContaining({ caller: "peer:mesh:us", capability: "vault.read" }));
});

test("a third mesh's capability is not passed on, and the refusal names nothing", async () => {
  for (const send of [call, submit]) {
    const error = await failureOf(send(workFor("report.far")));
    expect(error.code).toBe("NO_CANDIDATE");
    expect(JSON.stringify(error)).not.toMatch(/asia|vault|:eu:/);
  }
  expect(secretsRead).toBe(0);
});

test("a peer cannot choose its identity, tenant, parent, key or agent", async () => {
  const claims = { source_agent: "operator:mesh:local", tenant: "acme", parent_id: "p", target: "vault:eu:1" };
  const work = workFor("report.daily", { ...claims, idempotency_key: "theirs" });
  const envelope = await call(work);
  expect(envelope).toMatchObject({ source_agent: "peer:mesh:us", tenant: "default", parent_id: null });
  expect(envelope.target_agent).toBe("open:eu:1");
  expect([envelope.message_id, envelope.idempotency_key]).not.toContain(work.id);
  expect(envelope.idempotency_key).not.toBe("theirs");
  expect((await failureOf(call(workFor("report.daily", { root: randomId() })))).code).toBe("INVALID_INPUT");
});

test("a peer cannot reach a local task or a stored object by its name", async () => {
  const task = await eu.client.submit("report.daily", {}, { delay: "1h" });
  expect((await failureOf(channel.ask("follow_task", { id: task.id, cursor: "" }))).code).toBe("NOT_FOUND");
  await channel.ask("cancel_task", { id: task.id });
  expect((await task.status()).state).toBe("pending");
  const reference = Payload.fromLine(`@task.${task.id}.0`);
  expect((await failureOf(call(workFor("report.daily"), reference))).code).toBe("INVALID_INPUT");
});

test("the listener refuses a wrong secret, and the dialler a certificate that is not the invitation's", async () => {
  const other = new PeerBook(tempDir());
  await invite(other, "x", [], { listen: "0", tls: true });
  const [guessed, misled] = await Promise.all([
    dial((link) => ({ ...link, secret: "0".repeat(64) })),
    dial((link) => ({ ...link, ca: other.read("x").link.ca })),
  ]);
  await until(
    () => /authorization violation/i.test(guessed.problems.join()) && /certificate/.test(misled.problems.join()),
  );
  for (const far of [guessed, misled]) {
    expect(await failureOf(far.channel.ask("hello", { edition: "" }))).toMatchObject({ unsent: true });
  }
});

test("the policy judges the peer by its name, and a shorter list applies at once", async () => {
  const policy = { default: "allow", deny: [{ callers: "peer:mesh:us", capabilities: "report.weekly" }] };
  await eu.operator.directory.admin("policy-apply", policy);
  await until(async () => (await failureOf(call(workFor("report.weekly")))).code === "FORBIDDEN");
  await call(workFor("report.daily"));

  eu.book.write({ ...eu.book.read("us"), exports: [] });
  await until(async () => (await offered()).length === 0);
  expect((await failureOf(call(workFor("report.daily")))).code).toBe("FORBIDDEN");
});
