import type { StoredMsg } from "@nats-io/jetstream";
import { subjects } from "../protocol/subjects.js";
import type { Broker } from "./connection.js";
import { TASK_STREAM } from "./layout.js";
import { readPages } from "./stream-reader.js";
import type { Writer } from "./writer.js";

/** Stores a timer again as it is, unless it has fired or been replaced meanwhile. */
export function setAgain(writer: Writer, timer: StoredMsg): Promise<unknown> {
  const names = timer.header.keys().filter((name) => name.startsWith("Nats-Schedule"));
  const headers = Object.fromEntries(names.map((name) => [name, timer.header.get(name)]));
  return writer.commit([{ subject: timer.subject, body: timer.string(), headers, expect: timer.seq }]);
}

/** A timer that falls due while the store is full stays unfired until it is stored again. */
export async function reviveOverdueTimers(broker: Broker, writer: Writer, now: number): Promise<void> {
  const isOverdue = ({ header }: StoredMsg) => {
    const [form, time = ""] = header.get("Nats-Schedule").split(" ");
    return form === "@at" && Date.parse(time) <= now;
  };
  for await (const page of readPages(broker, TASK_STREAM, subjects.timer("*"), 0)) {
    await Promise.all(page.filter(isOverdue).map((timer) => setAgain(writer, timer)));
  }
}
