import { readFileSync } from "node:fs";
import { connect, credsAuthenticator } from "nats";
import { expect, test } from "vitest";
import { Broker } from "../../broker/connection.js";
import { INBOX_STREAM, TASK_STREAM } from "../../broker/layout.js";
import { startLocalBroker } from "../../broker/local-broker.js";
import { provision, readSettings } from "../../broker/provision.js";
import { obtainTicket } from "../../broker/ticket.js";
import { connectionTo, testBroker } from "../support/broker.js";
import { cleanUp, tempDir } from "../support/cleanup.js";

test("provisioning again keeps the messages, and the settings that it does not name", async () => {
  const { dir } = await testBroker({ lease: "2s" });
  const broker = await connectionTo({ dir }, { role: "registry" });
  await broker.js.publish("reach.task.a", "kept");

  await provision(broker, { heartbeat: "1s" });

  expect(await readSettings(broker)).toMatchObject({ lease: 2000, heartbeat: 1000 });
  const message = await broker.jsm.streams.getMessage(TASK_STREAM, { last_by_subj: "reach.task.a" });
  expect(message?.string()).toBe("kept");
});

test("a client that floods the inbox is refused before the store is full, and a smaller store evicts nothing", async () => {
  const dir = tempDir();
  const start = async (mebibytes: number) => {
    const server = await startLocalBroker({ dir, port: 0, storageBytes: mebibytes * 2 ** 20 });
    const admin = await Broker.connect(await obtainTicket({ dir }, { role: "operator" }));
    const client = await connect({
      servers: server.url,
      authenticator: credsAuthenticator(readFileSync(server.clientCreds)),
    });
    const stop = () => Promise.all([admin.close(), client.close()]).then(server.stop);
    cleanUp(stop);
    const submit = async () => (await client.request("reach.submit.x", Buffer.alloc(1e6), { timeout: 20_000 })).json();
    return { admin, submit, stop };
  };
  const roomy = await start(100_000);
  await roomy.submit();
  await roomy.stop();

  const { admin, submit } = await start(400);
  const receipts = [];
  for (let n = 0; n < 45; n++) receipts.push(await submit());
  expect(receipts[0]).toMatchObject({ seq: 2 });
  expect(receipts.at(-1)).toMatchObject({ error: { description: "maximum bytes exceeded" } });
  expect((await admin.jsm.streams.info(INBOX_STREAM)).state.first_seq).toBe(1);
  expect((await admin.js.publish("reach.task.a", "outcome")).stream).toBe(TASK_STREAM);
});
