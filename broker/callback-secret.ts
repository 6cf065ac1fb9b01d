import { randomBytes } from "node:crypto";
import type { Blobs } from "./blobs.js";

const NAME = "callback-secret";

/** The mesh's signing secret for webhooks, made on first use. Any sidecar may send one, so all must share it. */
export async function callbackSecret(blobs: Blobs): Promise<string> {
  const store = await blobs.store();
  let bytes = await store.getBlob(NAME);
  if (!bytes) {
    const secret = Buffer.from(`whsec_${randomBytes(32).toString("base64")}`);
    const failure = await store
      .putBlob({ name: NAME }, secret, { previousRevision: 0 })
      .catch((error: unknown) => error);
    // If another sidecar was first, its secret stands.
    bytes = await store.getBlob(NAME);
    if (!bytes) throw failure;
  }
  return new TextDecoder().decode(bytes);
}
