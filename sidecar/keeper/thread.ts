// The entry point of the keeper thread. Each keeper has a connection of its own, with its agent's credentials.
import { parentPort } from "node:worker_threads";
import { Broker } from "../../broker/connection.js";
import { ReachError } from "../../protocol/errors.js";
import { Keeper, type KeeperUpdate } from "./keeper.js";
import type { KeeperOrder } from "./threaded.js";

parentPort?.on("message", async ({ ticket, config, port }: KeeperOrder) => {
  try {
    const broker = await Broker.connect(ticket);
    const keeper = new Keeper(broker, config);
    port.on("message", (update: KeeperUpdate) => keeper.update(update));
    port.on("close", () => {
      keeper.close();
      void broker.close();
    });
    await broker.nc.flush();
    port.postMessage(undefined);
  } catch (error) {
    port.postMessage(ReachError.from(error).toJSON());
  }
});
