import { connect } from "@nats-io/transport-node";
import { echoLoad } from "../lib/load.js";

export default async function ({ payload: bytes, servers, isWorker }) {
  const nc = await connect({ servers, noAsyncTraces: true });
  if (isWorker) nc.subscribe("echo", { callback: (_, message) => message.respond(JSON.stringify(message.json())) });
  await nc.flush();
  return echoLoad(bytes, async (payload) => (await nc.request("echo", JSON.stringify(payload))).json());
}
