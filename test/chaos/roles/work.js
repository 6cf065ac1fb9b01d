import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { note } from "./journal.js";

/** Rides in every payload and result. */
export const CARGO = { text: '你好 "𠮷"\n\\', big: 9007199254740993n };
export const isIntact = (cargo) => cargo?.text === CARGO.text && cargo?.big === CARGO.big;

/** What every agent does. Each execution has a token of its own, by which a result is traced back to it. */
export function work({ op, variant, ms, failures = 0, cargo }, { message_id: id, attempt, target_agent: agent }) {
  const token = randomUUID().slice(-12);
  note("start", { op, id, attempt, agent, token, intact: isIntact(cargo) });
  const finish = () => {
    if (attempt <= failures) throw new Error("This attempt was told to fail.");
    note("end", { op, token });
    return { op, variant, token, cargo };
  };
  // A promise would settle only after all the work that started in the same turn, which is too slow to be handed over.
  return ms ? sleep(ms).then(finish) : finish();
}
