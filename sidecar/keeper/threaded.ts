import { once } from "node:events";
import { createRequire } from "node:module";
import { MessageChannel, type MessagePort, Worker } from "node:worker_threads";
import type { Ticket } from "../../broker/ticket.js";
import { type ErrorInfo, ReachError } from "../../protocol/errors.js";
import type { KeeperConfig, KeeperHandle } from "./keeper.js";

export interface KeeperOrder {
  ticket: Ticket;
  config: KeeperConfig;
  port: MessagePort;
}

let thread: Worker | undefined;
let users = 0;

/** A keeper on the process's one keeper thread, for an agent whose handlers may block the event loop. */
export async function startThreadedKeeper(ticket: Ticket, config: KeeperConfig): Promise<KeeperHandle> {
  // The host's own flags, such as a loader or --input-type, are not meant for this thread.
  thread ??= new Worker(createRequire(import.meta.url).resolve("#keeper"), { execArgv: [] });
  const worker = thread;
  users++;
  const { port1: port, port2 } = new MessageChannel();
  worker.postMessage({ ticket, config, port: port2 } satisfies KeeperOrder, [port2]);
  const close = async () => {
    port.close();
    if (--users > 0) return;
    thread = undefined;
    await worker.terminate();
  };
  const [failure] = (await once(port, "message")) as [ErrorInfo | undefined];
  if (!failure) return { update: (update) => port.postMessage(update), close };
  await close();
  throw ReachError.fromInfo(failure);
}
