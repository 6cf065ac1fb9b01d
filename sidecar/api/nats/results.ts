import type { StoredMsg } from "@nats-io/jetstream";
import type { Msg } from "@nats-io/transport-node";
import { INBOX_CONSUMER, INBOX_STREAM } from "../../../broker/layout.js";
import { durationSchema } from "../../../protocol/duration.js";
import { parseInput, ReachError } from "../../../protocol/errors.js";
import { subjects } from "../../../protocol/subjects.js";
import type { Sidecar } from "../../sidecar.js";
import { taskJson } from "../task-json.js";
import { inboxTaskId } from "./inbox.js";
import { headerValues, readSubject } from "./request.js";

/** A submission usually becomes a task within this time, and then the first answer is the real one. */
const CONVERSION_MS = 250;
/** An announcement can be lost. */
const LOOK_AGAIN_MS = 1000;
const MAX_WAIT_MS = 3_600_000;

const waitSchema = durationSchema.refine((ms) => ms <= MAX_WAIT_MS, "must be at most 1h").default(0);

/** The task that a receipt's sequence number stands for, as JSON. `Reach-Wait` holds until it has finished. */
export async function resultFor(sidecar: Sidecar, request: Msg): Promise<string> {
  const { caller, tail } = readSubject(request.subject);
  if (!/^[1-9]\d{0,14}$/.test(tail)) {
    throw new ReachError(
      "INVALID_INPUT",
      `"${tail}" is not a sequence number. Use the seq of the submission's receipt.`,
    );
  }
  const seq = Number(tail);
  const wait = parseInput(waitSchema, headerValues(request).get("reach-wait")?.[0], "Reach-Wait");
  const startedAt = performance.now();
  const waited = () => performance.now() - startedAt;
  const { streams, consumers } = sidecar.broker.jsm;
  const id = inboxTaskId((await streams.info(INBOX_STREAM)).created, seq);
  const read = () =>
    sidecar.tasks.wait(id, Math.max(0, wait - waited()), { caller }).then(taskJson, (error: unknown) => {
      if (error instanceof ReachError && error.code === "NOT_FOUND") return undefined;
      throw error;
    });

  const arrival = listenFor(sidecar, id);
  let submission: StoredMsg | null;
  try {
    let task = await read();
    if (task) return task;
    const { ack_floor: consumed } = await consumers.info(INBOX_STREAM, INBOX_CONSUMER);
    submission = seq > consumed.stream_seq ? await streams.getMessage(INBOX_STREAM, { seq }) : null;
    if (submission && readSubject(submission.subject).caller !== caller && !sidecar.directory.isOperator(caller)) {
      throw new ReachError("FORBIDDEN", `Submission ${seq} is another client's. Use the seq of your own receipt.`);
    }
    // Read again in any case: it may have been consumed since the first read.
    task = await read();
    while (!task && submission && waited() < Math.max(wait, CONVERSION_MS)) {
      await arrival.next(Math.min(Math.max(wait, CONVERSION_MS) - waited(), LOOK_AGAIN_MS));
      task = await read();
    }
    if (task) return task;
  } finally {
    arrival.stop();
  }
  if (submission) return JSON.stringify({ id, state: "pending", attempt: 0 });
  throw new ReachError(
    "NOT_FOUND",
    `There is no submission ${seq}, or it is past the retention. Check the receipt's seq.`,
  );
}

/** The stream announces a new task, and the alias of a submission whose key was used before. */
function listenFor({ broker }: Sidecar, id: string) {
  let hasRung = false;
  let wake = () => {};
  const ring = () => {
    hasRung = true;
    wake();
  };
  const bells = [subjects.task(id), subjects.alias(id)].map((subject) => broker.listen(subjects.bell(subject), ring));
  return {
    async next(ms: number) {
      const timer = setTimeout(ring, ms);
      if (!hasRung) await new Promise<void>((resolve) => (wake = resolve));
      clearTimeout(timer);
      hasRung = false;
    },
    stop() {
      for (const bell of bells) bell.unsubscribe();
    },
  };
}
