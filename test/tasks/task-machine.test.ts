import fc from "fast-check";
import { expect, test } from "vitest";
import { isFinished, isRunning, taskSchema } from "../../protocol/task.js";
import { choresFor, newTask, step } from "../../protocol/task-machine.js";

const work = {
  message_id: "t",
  trace_id: "0".repeat(32),
  span_id: "0".repeat(16),
  sampled: true,
  source_agent: "c",
  capability: "x",
  priority: 5,
};

const ERRORS = {
  retryable: { code: "AGENT_ERROR", detail: "", retryable: true },
  permanent: { code: "AGENT_ERROR", detail: "", retryable: false },
  unknown: { code: "OUTCOME_UNKNOWN", detail: "", retryable: false },
  refused: { code: "AGENT_UNAVAILABLE", detail: "", retryable: true, not_started: true },
};

/** Each kind of sender, acting on the record that it last saw. */
const SENDERS = {
  route: (seen) => ({ type: "route", generation: seen.generation, pool: "p", reason: "" }),
  claim: (seen, idempotent, alive) => ({
    type: "claim",
    generation: seen.generation,
    owner: { agent_id: "a", incarnation: String(seen.generation) },
    idempotent,
    timeout: { ms: 1, layer: "global" },
    acknowledged: false,
    resumes: alive ? seen.hold : undefined,
  }),
  acknowledge: (seen) => ({ type: "acknowledge", hold: seen.hold ?? -1 }),
  progress: (seen) => ({ type: "progress", hold: seen.hold ?? -1, usage: { tokens: 1 } }),
  ask: (seen) => ({ type: "ask", hold: seen.hold ?? -1, question: { id: String(seen.generation), question: "1" } }),
  answer: (seen) => ({ type: "answer", questionId: seen.questions?.at(-1)?.id ?? "", answer: "2", pool: "p" }),
  complete: (seen) => ({ type: "complete", hold: seen.hold ?? -1 }),
  ...Object.fromEntries(
    Object.entries(ERRORS).map(([name, error]) => [name, (seen) => ({ type: "fail", hold: seen.hold ?? -1, error })]),
  ),
  cancel: () => ({ type: "cancel", reason: "" }),
  expire: () => ({ type: "expire" }),
  promote: () => ({ type: "promote" }),
  carry: () => ({ type: "carry" }),
  share: () => ({ type: "share", caller: "d" }),
};

const rare = new Set(["cancel", "complete", "permanent"]);
const sender = fc.oneof(
  ...Object.keys(SENDERS).map((name) => ({
    arbitrary: fc.constant(name),
    weight: rare.has(name) ? 1 : ["route", "claim"].includes(name) ? 20 : 5,
  })),
);

/** `lag` makes a sender act on an old record, `copies` of 0 loses its message, and `delay` makes it arrive late. */
const scenario = fc.record({
  idempotent: fc.boolean(),
  retries: fc.option(fc.nat(3), { nil: undefined }),
  actions: fc.array(
    fc.record({
      sender,
      lag: fc.constantFrom(0, 0, 0, 1, 3),
      copies: fc.constantFrom(0, 1, 1, 1, 2),
      delay: fc.constantFrom(0, 0, 0, 2, 9),
      alive: fc.boolean(),
      ms: fc.nat(40),
    }),
    { maxLength: 120, size: "max" },
  ),
});

function play({ idempotent, retries, actions }) {
  const records = [newTask({ work, terms: { retries, ttl: 500 } }, { pool: "p", reason: "" }, 0)];
  const applied = [];
  const inTransit = [];
  let now = 0;
  for (const [turn, action] of actions.entries()) {
    now += action.ms;
    const change = SENDERS[action.sender](
      records.at(-1 - Math.min(action.lag, records.length - 1)),
      idempotent,
      action.alive,
    );
    for (let copy = 0; copy < action.copies; copy++) inTransit.push({ change, turn: turn + action.delay + 4 * copy });
    for (const due of inTransit.filter((message) => message.turn === turn)) {
      const before = records.at(-1);
      const after = step(before, due.change, now);
      if (!after) continue;
      records.push(after);
      applied.push({ before, change: due.change, after });
    }
  }
  return applied;
}

const always = (check) =>
  fc.assert(
    fc.property(scenario, (given) => check(play(given), given)),
    { seed: 20270102, numRuns: 400 },
  );

test("the scenarios reach every state and a third attempt", () => {
  const records = fc
    .sample(scenario, { seed: 20270102, numRuns: 400 })
    .flatMap((given) => play(given).map(({ after }) => after));
  expect(new Set(records.map(({ state }) => state)).size).toBe(9);
  expect(Math.max(...records.map(({ attempt }) => attempt))).toBeGreaterThanOrEqual(3);
  for (const record of records.slice(0, 500)) expect(taskSchema.parse(record)).toEqual(record);
});

test("a task has one outcome, which nothing changes", () => {
  always((applied) => {
    expect(
      applied.filter(({ before, after }) => !isFinished(before.state) && isFinished(after.state)).length,
    ).toBeLessThan(2);
    return applied.every(
      ({ before, after }) =>
        !isFinished(before.state) || (after.state === before.state && after.error === before.error),
    );
  });
});

test("a task never steps backwards: an earlier state comes only with a new generation", () => {
  const rank = (state) =>
    isFinished(state) ? 9 : ["pending", "routing", "delivered", "ack_received", "input_required"].indexOf(state);
  always((applied) =>
    applied.every(
      ({ before, after }) =>
        after.attempt >= before.attempt &&
        after.generation >= before.generation &&
        (after.generation > before.generation || rank(after.state) >= rank(before.state)),
    ),
  );
});

test("only the latest claim's holder writes, and only until its attempt has ended", () => {
  always((applied) => {
    let holder;
    for (const { change, after } of applied) {
      if ("hold" in change && change.hold !== holder) return false;
      if (change.type === "claim" && isRunning(after.state) && (holder === undefined || change.resumes !== holder))
        holder = change.generation;
      if (change.type === "fail" || isFinished(after.state)) holder = undefined;
    }
    return true;
  });
});

test("work that may have started runs again only if it is idempotent or retries were asked for", () => {
  always((applied, { idempotent, retries }) => {
    const limit = retries ?? (idempotent ? 2 : 0);
    const failures = applied.filter(({ change }) => change.type === "fail" && change.error !== ERRORS.refused);
    return failures.length <= limit + 1 && (limit > 0 || applied.every(({ after }) => after.attempt <= 1));
  });
});

test("a task that starts to wait always has a chore that ends the wait", () => {
  always((applied) =>
    applied.every(({ before, after }) => {
      const waits = !isFinished(after.state) && !isRunning(after.state) && after.generation > before.generation;
      return !waits || choresFor(before, after).some(({ chore }) => chore.kind === "review");
    }),
  );
});

test("a takeover that was decided just before the owner asked a question does not end the task", () => {
  const queued = newTask({ work }, { pool: "p", reason: "" }, 0);
  const running = step(queued, SENDERS.claim(queued, false, false), 1);
  const paused = step(running, SENDERS.ask(running), 2);
  const takeover = { ...SENDERS.retryable(running), lost: true };
  expect([step(running, takeover, 3)?.state, step(paused, takeover, 3)]).toEqual(["failed", undefined]);
});
