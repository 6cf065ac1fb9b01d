import { ServiceBroker } from "moleculer";
import { echoLoad } from "../lib/load.js";

export default async function ({ payload: bytes, transporter, isWorker }) {
  let ids = 0;
  const broker = new ServiceBroker({
    nodeID: isWorker ? "worker" : "caller",
    transporter,
    serializer: "JSON",
    // Everything optional is off, and ids come from a counter.
    logger: false,
    validator: false,
    internalMiddlewares: false,
    uidGenerator: () => String(ids++),
  });
  if (isWorker) broker.createService({ name: "bench", actions: { echo: (ctx) => ctx.params } });
  await broker.start();
  await broker.waitForServices("bench", 10_000, 20);
  return echoLoad(bytes, (payload) => broker.call("bench.echo", payload));
}
