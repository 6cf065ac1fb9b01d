// Compares three accounts of one run: what clients were told, what agents did, and the stored records.
import { isFinished, isRunning } from "../../protocol/task.js";

const DEFAULT_RETRIES = 2;
/** Only the ending matters here, and that is the same in both workflows. */
const STEPS = { first: "quick.once", each0: "slow.safe", each1: "slow.safe", last: "http.once", undo: "quick.safe" };
const REFUSALS = ["BUSY", "BROKER_UNAVAILABLE", "IDEMPOTENCY_CONFLICT"];
const CALL_FAILURES = [
  "OUTCOME_UNKNOWN",
  "TIMEOUT",
  "EXPIRED",
  "BUSY",
  "AGENT_UNAVAILABLE",
  "BROKER_UNAVAILABLE",
  "NO_CANDIDATE",
  "PREEMPTED",
];

export interface Violation {
  rule: string;
  /** The piece of work, as its payload names it. */
  op: string;
  evidence?: unknown;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

const inputOf = (history) => JSON.parse(history[0].body);
const outcomeOf = (history) => history.find(({ state }) => isFinished(state));
const attemptsAllowed = ({ capability, options }) =>
  1 + (options.retries ?? (capability.endsWith(".safe") ? DEFAULT_RETRIES : 0));
const claimsIn = (history) =>
  history.filter(({ event, state }) => isRunning(state) && (event === "claim" || event === "submit"));

function tokensOf({ body }) {
  const result = JSON.parse(body);
  return (result.first ? [result.first, ...result.each, result.last] : [result]).map(({ token }) => token);
}

/** Each of these yields the rules that one piece of work has broken. */
function* checkRecords(history) {
  const outcome = outcomeOf(history);
  if (!outcome) yield "a stored task ends, accepted or not";
  for (const [at, record] of history.entries()) {
    const before = history[at - 1];
    if (!before) continue;
    if (record.event === "submit") yield "a task is created once";
    if (record.generation < before.generation || record.attempt < before.attempt) yield "a task never goes backwards";
    if (record.event === "claim" && before.state !== "routing") yield "only a queued task is claimed";
    if (record.seq > outcome?.seq && (record.event !== "share" || record.state !== outcome.state)) {
      yield "a task has one outcome";
    }
  }
}

function* checkExecutions(request, executions) {
  const allowed = attemptsAllowed(request);
  if (executions.some(({ intact }) => !intact)) yield "a payload arrives unchanged";
  if (executions.some(({ attempt }) => attempt > allowed)) yield "work is repeated only as often as is allowed";
  // Idempotent work that a stopping agent interrupts goes again under the same number.
  if (request.capability.endsWith(".once") && groupBy(executions, ({ attempt }) => attempt).size < executions.length) {
    yield "an attempt runs once";
  }
}

function* checkCall(request, executions) {
  yield* checkExecutions(request, executions);
  const { tokens, code, notStarted, intact } = request.told ?? {};
  if (tokens && !executions.some(({ token, ended }) => ended && token === tokens[0])) {
    yield "a result comes from an execution of that work";
  }
  if (tokens && !intact) yield "a result arrives unchanged";
  if (notStarted && executions.length > 0) yield "work that is said not to have started did not";
  const asked = code === "AGENT_ERROR" && request.input.failures > 0;
  if (code && !asked && !CALL_FAILURES.includes(code)) yield "a call fails only for a cause";
}

function* checkTask(request, history, executions, mayBeCancelled) {
  yield* checkExecutions(request, executions);
  const claims = claimsIn(history);
  for (const same of groupBy(executions, ({ agent, attempt }) => `${agent} ${attempt}`).values()) {
    const stored = claims.filter(({ agent, attempt }) => agent === same[0].agent && attempt === same[0].attempt);
    if (stored.length < same.length) yield "every execution has a stored claim";
  }
  const outcome = outcomeOf(history);
  if (outcome?.state === "completed") {
    const source = executions.find(({ token }) => token === tokensOf(outcome)[0]);
    if (!source?.ended || source.agent !== outcome.agent) yield "a result comes from an execution of that work";
    if (JSON.parse(outcome.body).variant !== inputOf(history).variant) yield "a result belongs to the stored input";
  } else if (outcome?.state === "failed") {
    const { code } = outcome.error;
    if (code !== "OUTCOME_UNKNOWN" && !(code === "AGENT_ERROR" && request.input.failures > 0)) {
      yield "a task fails only for a cause";
    }
    if (outcome.attempt < attemptsAllowed(request)) yield "a task fails only once its retries are used";
  } else if (outcome?.state === "cancelled" && !mayBeCancelled) yield "a task is cancelled only on request";
  else if (outcome?.state === "expired" && !request.options.ttl) yield "a task expires only after its ttl";
}

function* checkRun(history, steps, mayBeCancelled) {
  const outcome = outcomeOf(history);
  const ends = Object.fromEntries(Object.entries(steps).map(([name, step]) => [name, outcomeOf(step)]));
  const done = (name) => ends[name]?.state === "completed";
  const needed = ["first", "each0", "each1"];
  if (steps.last && !needed.every((name) => done(name) && ends[name].seq < steps.last[0].seq)) {
    yield "a step starts after those that it needs";
  }
  if (outcome?.state === "completed") {
    const tokens = [...needed, "last"].map((name) => done(name) && tokensOf(ends[name]));
    if (String(tokens) !== String(tokensOf(outcome))) yield "a run's output is its steps' results";
    if (steps.undo) yield "a completed run is not compensated";
  } else if (outcome) {
    const failed = Object.values(ends).some((end) => end?.state === "failed");
    if (outcome.state === "cancelled" ? !mayBeCancelled : !failed) yield "a run stops only for a cause";
    if (done("first") !== (steps.undo !== undefined)) yield "a stopped run undoes exactly its finished steps";
  }
  if (Object.values(ends).includes(undefined)) yield "every step of a run ends";
}

/** `requests` are all those for one task: several if they share a key. */
function* checkReceipts(requests, history, executions) {
  const accepted = requests.filter((request) => request.accepted);
  const outcome = history && outcomeOf(history);
  if (accepted.length > 0 && !history) yield "an accepted task is stored";
  else if (accepted.length > 0 && !outcome) yield "an accepted task ends";
  if (groupBy(accepted, (request) => request.accepted.id).size > 1) yield "one key is one task";
  if (accepted.filter((request) => !request.accepted.duplicate).length > 1) yield "only one submission is the first";
  if (executions.length > 0 && requests.every(({ refused }) => refused?.notStarted)) {
    yield "work that is said not to have started did not";
  }
  for (const { input, options, accepted, refused, told, cancelled } of requests) {
    if (accepted?.duplicate && !options.idempotencyKey) yield "only a keyed submission is a duplicate";
    if (refused && !REFUSALS.includes(refused.code)) yield "a submission is refused only for a cause";
    const isStoredInput = history && inputOf(history).variant === input.variant;
    if (history && accepted && !isStoredInput) yield "a key with another payload is refused";
    if (refused?.code === "IDEMPOTENCY_CONFLICT" && isStoredInput) yield "a key with the same payload is no conflict";
    if (cancelled && cancelled.code !== "BROKER_UNAVAILABLE" && cancelled.code !== "BUSY") {
      if (cancelled.state !== outcome?.state) yield "a cancel answers with the stored outcome";
    }
    if (!told) continue;
    const stored = outcome?.state === "completed" ? tokensOf(outcome) : outcome?.error?.code;
    if (String(told.tokens ?? told.code) !== String(stored)) yield "a client is told the stored outcome";
    if (told.tokens && !told.intact) yield "a result arrives unchanged";
  }
}

export function check({ requests, executions }, histories): Violation[] {
  const executionsOf = groupBy(executions, ({ op }) => op);
  const tasksOf = groupBy(histories.values(), (history) => inputOf(history).op);
  const violations: Violation[] = [];
  const judge = (op, asked, rules) => {
    const [tasks = [], ran = []] = [tasksOf.get(op), executionsOf.get(op)];
    const broken = new Set([...tasks.flatMap((history) => [...checkRecords(history)]), ...rules(tasks[0], ran)]);
    if (tasks.length > 1) broken.add("one submission, key or step is one task");
    for (const rule of broken) violations.push({ rule, op, evidence: { requests: asked, executions: ran, tasks } });
  };

  for (const [op, asked] of groupBy(requests, ({ input }) => input.op)) {
    const [request] = asked;
    const cancelling = asked.some((one) => one.cancelling);
    judge(op, asked, function* (history, ran) {
      if (request.kind === "call") return yield* checkCall(request, ran);
      yield* checkReceipts(asked, history, ran);
      if (request.kind === "task") return yield* checkTask(request, history ?? [], ran, cancelling);
      const steps = {};
      for (const [name, capability] of Object.entries(STEPS)) {
        const step = { capability, options: {}, input: { failures: name === "last" ? request.input.failures : 0 } };
        const stopped = history && outcomeOf(history)?.state !== "completed" && name !== "undo";
        judge(`${op}/${name}`, asked, (own, ranStep) => checkTask(step, own ?? [], ranStep, stopped));
        if (tasksOf.has(`${op}/${name}`)) steps[name] = tasksOf.get(`${op}/${name}`)[0];
      }
      yield* checkRun(history ?? [], steps, cancelling);
    });
  }
  return violations;
}

/** What a run was made of, so that a pass can be told from a run in which nothing happened. */
export function tally({ requests, executions }, histories) {
  const all = [...histories.values()];
  const count = (list, test) => list.filter(test).length;
  const acceptedIds = (kind) => new Set(requests.flatMap((one) => (one.kind === kind && one.accepted?.id) || [])).size;
  const sizes = (list, keyOf) =>
    Object.fromEntries([...groupBy(list, keyOf)].map(([key, { length }]) => [key, length]));
  const calls = requests.filter(({ kind }) => kind === "call");
  return {
    "tasks accepted": acceptedIds("task"),
    "runs accepted": acceptedIds("run"),
    "steps of runs": count(all, ([first]) => first.parent),
    calls: calls.length,
    executions: executions.length,
    "tasks handed over": count(all, ([first]) => first.handed && !first.parent),
    "steps handed over": count(all, ([first]) => first.handed && first.parent),
    "tried again": count(all, (history) => claimsIn(history).length > 1),
    "repeated keys": count(requests, ({ accepted }) => accepted?.duplicate),
    "stored outcomes": sizes(all, (history) => {
      const outcome = outcomeOf(history);
      return outcome?.error?.code ?? outcome?.state ?? "none";
    }),
    refusals: sizes(
      requests.filter(({ refused }) => refused),
      ({ refused }) => refused.code,
    ),
    "answers to calls": sizes(calls, ({ told }) => (told ? (told.code ?? "result") : "none")),
  };
}
