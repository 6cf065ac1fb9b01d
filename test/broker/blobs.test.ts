import { expect, test, vi } from "vitest";
import { Blobs } from "../../broker/blobs.js";
import { BLOB_STREAM } from "../../broker/layout.js";
import { Payload } from "../../protocol/payload.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { testBroker } from "../support/broker.js";
import { cleanUp } from "../support/cleanup.js";

async function openBlobs() {
  const { dir } = await testBroker();
  const sidecar = await Sidecar.start({ location: { dir }, chores: false, logLevel: "error" });
  cleanUp(() => sidecar.close(0));
  return { sidecar, blobs: new Blobs(sidecar.broker) };
}

test("a large payload that was read and removed leaves no consumer and no message behind", async () => {
  const { sidecar, blobs } = await openBlobs();
  // More than one page of chunks.
  const payload = Payload.fromValue("中文".repeat(1_500_000));
  const packed = await blobs.pack(payload);
  expect((await blobs.unpack(packed)).line === payload.line).toBe(true);

  expect(await blobs.remove(packed.slice(1))).toBe(true);
  const { state } = await sidecar.broker.jsm.streams.info(BLOB_STREAM);
  expect(state).toMatchObject({ messages: 0, consumer_count: 0 });
  await expect(blobs.unpack(packed)).rejects.toMatchObject({ code: "NOT_FOUND" });
});

test("a listing gives the broker's time of an upload, whatever the uploader's clock says", async () => {
  const { sidecar, blobs } = await openBlobs();
  const before = sidecar.clock.now();
  vi.useFakeTimers({ toFake: ["Date"], now: before - 3_600_000 });
  cleanUp(() => vi.useRealTimers());
  const packed = await blobs.pack(Payload.fromValue("text"), "id", 0);
  const [{ name, storedAt }] = await blobs.list();
  expect(`@${name}`).toBe(packed);
  expect(storedAt).toBeGreaterThan(before - 1000);
});
