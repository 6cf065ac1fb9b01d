import { bullmqSender } from "../lib/bullmq-sender.js";
import { echoLoad } from "../lib/load.js";

export default async function ({ payload: bytes, connection }) {
  const send = await bullmqSender(connection);
  return echoLoad(bytes, (payload, n) => send(payload, n, 1 + (n % 3)));
}
