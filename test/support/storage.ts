import type { Broker } from "../../broker/connection.js";
import { saveAccounts } from "../../broker/identity/credentials.js";
import { pushAccounts } from "../../broker/identity/push.js";
import { MeshFolder } from "../../broker/mesh-folder.js";
import { until } from "./until.js";

/** Fills a running broker's store, by lowering its limit to less than it holds. Gives a function that makes room again. */
export async function fillStore(dir: string, broker: Broker): Promise<() => Promise<void>> {
  const folder = new MeshFolder(dir);
  const room = folder.read().storage_bytes;
  const limit = async (bytes: number) => {
    saveAccounts(folder, { ...folder.read(), storage_bytes: bytes });
    await until(() => pushAccounts(folder).then(() => true), "the broker to take a storage limit");
  };
  await limit(Math.floor(0.9 * (await until(async () => (await broker.jsm.getAccountInfo()).storage))));
  return () => limit(room);
}
