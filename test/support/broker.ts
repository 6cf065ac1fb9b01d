import { Broker } from "../../broker/connection.js";
import { type LocalBroker, startLocalBroker } from "../../broker/local-broker.js";
import { type Applicant, type MeshLocation, obtainTicket } from "../../broker/ticket.js";
import type { SettingsText } from "../../protocol/settings.js";
import { cleanUp, tempDir } from "./cleanup.js";

export type TestBroker = LocalBroker & { env: Record<string, string> };

/** A provisioned nats-server of its own. `env` leads a child process to it, and `{ dir }` is its location. */
export async function testBroker(settings?: SettingsText): Promise<TestBroker> {
  const broker = await startLocalBroker({ dir: tempDir(), port: 0, settings });
  cleanUp(async () => {
    await broker.kill();
    await broker.stop();
  });
  return Object.assign(broker, { env: { REACH_DIR: broker.dir } });
}

/** A bare connection with a member's credentials. */
export async function connectionTo({ dir, natsUrl }: MeshLocation, applicant: Applicant = { role: "operator" }) {
  const broker = await Broker.connect(await obtainTicket({ dir, natsUrl }, applicant));
  cleanUp(() => broker.close());
  return broker;
}
