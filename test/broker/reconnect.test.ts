import { expect, test, vi } from "vitest";
import { connectionTo, testBroker } from "../support/broker.js";
import { cleanUp } from "../support/cleanup.js";
import { faultyLink } from "../support/proxy.js";
import { until } from "../support/until.js";

test("a member whose clock was set back an hour reconnects without waiting for it to catch up", async () => {
  const { dir, url } = await testBroker();
  const link = await faultyLink(url);
  const broker = await connectionTo({ dir, natsUrl: link.url });
  const now = Date.now;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => now() - 3_600_000);
  cleanUp(() => clock.mockRestore());
  link.cut();
  await until(() => !broker.connected);
  link.restore();
  expect(await until(() => broker.connected, "the reconnect", 15_000)).toBe(true);
});
