import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect, credsAuthenticator } from "nats";
import { beforeAll, expect, test } from "vitest";
import { Broker } from "../../broker/connection.js";
import { writeDeployment } from "../../broker/deployment.js";
import { Authority } from "../../broker/identity/authority.js";
import { agentHolder } from "../../broker/identity/credentials.js";
import { MeshFolder } from "../../broker/mesh-folder.js";
import { type Applicant, obtainTicket } from "../../broker/ticket.js";
import { principalOf, subjects } from "../../protocol/subjects.js";
import { type TestBroker, testBroker } from "../support/broker.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { runCli } from "../support/process.js";

let server: TestBroker;
beforeAll(async () => {
  server = await testBroker();
});

const creds = (...args: string[]) => runCli(["creds", ...args], { env: server.env });
const issue = async (...args: string[]) => JSON.parse((await creds("issue", ...args, "--json")).stdout).file;
/** As on another machine, which has no mesh folder. */
const remote = (natsCreds: string, applicant: Applicant) =>
  obtainTicket({ dir: tempDir(), natsUrl: server.url, natsCreds }, applicant);

function mintFile(id: string, edit = (text: string) => text, expiresAt?: number) {
  const file = join(tempDir(), "nats.creds");
  writeFileSync(file, edit(new Authority(new MeshFolder(server.dir).secret()).mint(id, expiresAt).creds));
  return file;
}

test("revoking cuts an agent off at once and for good, and leaves others alone", async () => {
  const ticket = await remote(await issue("agent", "写手:内容"), { agentId: "写手:内容:*" });
  const agent = await Broker.connect(ticket);
  cleanUp(() => agent.close());
  const register = (id: string) => agent.nc.request(subjects.registry("register", `${principalOf(id)}.x`));
  await expect(register(ticket.id)).rejects.toThrow(/no responders/);
  await expect(register("写手:其他:1")).rejects.toThrow(/Permissions Violation/);

  const cutOff = once(agent, "disconnect");
  expect((await creds("revoke", "写手:内容")).stdout).toContain("Revoked 写手:内容:*");
  await cutOff;
  await server.kill();
  await server.restart();
  await expect(Broker.connect(ticket)).rejects.toThrow(/refused the credentials/);
  expect([agent.connected, agent.nc.isClosed()]).toEqual([false, false]);
  await (await Broker.connect(await obtainTicket({ dir: server.dir }, { agentId: "other:t:1" }))).close();
  expect((await creds("list")).stdout).toMatch(/写手:内容:\* +agent +revoked/);
});

test("a new client works at once, and a revocation made while the broker is down holds when it is back", async () => {
  const file = await issue("client", "shop.中文");
  const dial = () =>
    connect({ servers: server.url, reconnect: false, authenticator: credsAuthenticator(readFileSync(file)) });
  const client = await dial();
  expect((await client.request("reach.submit.x", "{}")).json()).toHaveProperty("seq");
  expect((await creds("issue", "client", "shop.中文")).stderr).toMatch(/^CONFLICT: .*--out/);

  await server.stop();
  await expect(Broker.connect(await obtainTicket({ dir: server.dir }, { role: "operator" }))).rejects.toThrow(
    /cannot be reached .*agent-reach up/,
  );
  expect((await creds("revoke", "shop.中文")).code).toBe(0);
  await server.restart();
  await expect(dial()).rejects.toThrow(/Authorization Violation/);
});

test.each([
  ["writer:content:01", { agentId: "writer:content:*" }, /^writer:content:01$/],
  ["writer:content:*", { agentId: "writer:content:02" }, /^writer:content:02$/],
  ["writer:content:*", { agentId: "writer:content:*" }, /^writer:content:\w{8}$/],
  ["operator:mesh:a.b", { role: "gateway" }, /^operator:mesh:a\.b$/],
  ["writer:content:01", { role: "operator" }, /^writer:content:01$/],
] as const)("credentials for %s, asked for %o, give %s", async (held, applicant, id) => {
  expect((await remote(mintFile(held), applicant)).id).toMatch(id);
});

test.each([
  ["writer:content:01", { agentId: "writer:content:02" }, /are for writer:content:01, not writer:content:02/],
  ["writer:content:*", { agentId: "writer:other:*" }, /are for writer:content:\*/],
  ["writer:content:*", { role: "registry" }, /creds issue registry/],
  ["client:mesh:shop", { role: "operator" }, /plain client/],
  ["operator:mesh:a", { agentId: "gateway:mesh:mine" }, /reserved/],
] as const)("credentials for %s refuse %o", async (held, applicant, problem) => {
  await expect(remote(mintFile(held), applicant)).rejects.toThrow(problem);
});

test("a credentials file works with a BOM and CRLF, and errors never quote a secret", async () => {
  const asOperator = (file: string) => remote(file, { role: "operator" });
  const saved = mintFile("operator:mesh:a", (text) => `\ufeff${text.replaceAll("\n", "\r\n").trimEnd()}`);
  await (await Broker.connect(await asOperator(saved))).close();
  await expect(asOperator(mintFile("operator:mesh:a", undefined, 1))).rejects.toThrow(/expired at 1970/);
  const attempts = [
    asOperator(mintFile("operator:mesh:a", (text) => text.replace("eyJ", ""))),
    asOperator(readFileSync(saved, "utf8")),
    obtainTicket({ dir: server.dir, natsUrl: "nats://me:SUPERSECRET@127.0.0.1:1" }, { role: "operator" }),
  ];
  for (const outcome of await Promise.allSettled(attempts)) {
    expect(outcome).toMatchObject({
      reason: { code: "SETUP", message: expect.not.stringMatching(/SU[A-Z2-7]{9}|eyJ/) },
    });
  }
});

test.each(["*:*", "writer:*:01", "writer:content:>", "a b:c", "writer", "operator:mesh"])(
  "no agent credentials are issued for %s",
  (name) => {
    expect(() => agentHolder(name)).toThrow(/cannot hold credentials|reserved/);
  },
);

test("init encrypts unless every node is on loopback, and a second run keeps keys and options", async () => {
  const folder = new MeshFolder(tempDir());
  const kept = () =>
    ["root.key", "nats/ca.pem", "creds/registry/nats.creds", "nats/node-3.conf"].map((file) =>
      readFileSync(folder.path(file), "utf8"),
    );
  await writeDeployment(folder, { nodes: ["a", "b:5222", "c"], store: "/data" });
  const first = kept();
  await writeDeployment(folder, { agents: ["writer:content"] });
  expect(kept()).toEqual(first);
  expect(folder.read().servers).toEqual(["tls://a:4222", "tls://b:5222", "tls://c:4222"]);
  const writerCreds = () => readFileSync(folder.path("creds/writer_content/nats.creds"), "utf8");
  const revoked = writerCreds();
  const record = folder.read();
  folder.write({ ...record, issued: record.issued.map((one) => ({ ...one, revoked_at: 1 })) });
  await writeDeployment(folder, { agents: ["writer:content"] });
  expect(writerCreds()).toBe(revoked);
  expect(first[3]).toContain('"sync_interval": "always"');
  await expect(writeDeployment(folder, { nodes: ["a", "b"] })).rejects.toThrow(/three or more/);
  await expect(writeDeployment(folder, { nodes: ["a", "b", "a"] })).rejects.toThrow(/a:4222 is used twice/);
  await expect(writeDeployment(new MeshFolder(server.dir), {})).rejects.toThrow(/made by `agent-reach up`/);
});
