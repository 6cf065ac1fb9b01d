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

/** Starting the thread costs more than the rest of a join, so it waits this long for the next agent. */
const LINGER = 5000;

let thread: Worker | undefined;
let users = 0;
let lingering: NodeJS.Timeout | undefined;

function endThread(): void {
  void thread?.terminate();
  thread = undefined;
}

/** A keeper on the process's one keeper thread, for an agent whose handlers may block the event loop. */
export async function startThreadedKeeper(ticket: Ticket, config: KeeperConfig): Promise<KeeperHandle> {
  // The host's own flags, such as a loader or --input-type, are not meant for this thread.
  thread ??= new Worker(createRequire(import.meta.url).resolve("#keeper"), { execArgv: [] });
  const worker = thread;
  clearTimeout(lingering);
  worker.ref();
  users++;
  const { port1: port, port2 } = new MessageChannel();
  worker.postMessage({ ticket, config, port: port2 } satisfies KeeperOrder, [port2]);
  const close = () => {
    port.close();
    if (--users > 0) return;
    worker.unref();
    lingering = setTimeout(endThread, LINGER).unref();
  };
  const [failure] = (await once(port, "message")) as [ErrorInfo | undefined];
  if (!failure) return { update: (update) => port.postMessage(update), close };
  close();
  throw ReachError.fromInfo(failure);
}
