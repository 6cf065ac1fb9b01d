import { expect, test } from "vitest";
import { Broker } from "../../broker/connection.js";
import { provision, readSettings, TASK_STREAM } from "../../broker/layout.js";
import { obtainTicket } from "../../broker/ticket.js";
import { testBroker } from "../support/broker.js";
import { cleanUp } from "../support/cleanup.js";

test("provisioning again keeps the messages, and the settings that it does not name", async () => {
  const { dir } = await testBroker({ lease: "2s" });
  const broker = await Broker.connect(await obtainTicket({ dir }, { role: "registry" }));
  cleanUp(() => broker.close());
  await broker.js.publish("reach.task.a", "kept");

  await provision(broker, { heartbeat: "1s" });

  expect(await readSettings(broker)).toMatchObject({ lease: 2000, heartbeat: 1000 });
  const message = await broker.jsm.streams.getMessage(TASK_STREAM, { last_by_subj: "reach.task.a" });
  expect(message?.string()).toBe("kept");
});
