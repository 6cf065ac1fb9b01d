import type { ConsumerConfig, ConsumerInfo } from "@nats-io/jetstream";
import type { Broker } from "./connection.js";

/** Creates a consumer, or updates the one of that name. The client's types lack the empty action that asks for this. */
export function putConsumer({ jsm }: Broker, stream: string, config: Partial<ConsumerConfig>): Promise<ConsumerInfo> {
  return jsm.consumers.add(stream, config, { action: "" } as Parameters<typeof jsm.consumers.add>[2]);
}
