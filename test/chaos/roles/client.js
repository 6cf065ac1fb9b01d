// Sends a seeded mix of work at a steady rate, and notes all that it asks for and is told.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "agent-reach";
import { seeded } from "../random.js";
import { note, now, ready } from "./journal.js";
import { CARGO, isIntact } from "./work.js";

const [name, seed, rate] = process.argv.slice(2);
const life = `${name}.${process.env.CHAOS_LIFE}`;
/** Clients that use a key within the same stretch of time use the same one. */
const KEY_PERIOD = 100;

const from = (path) => `\${${path}}`;
const step = (capability, label, more) => ({
  capability,
  input: { op: `${from("input.op")}/${label}`, cargo: from("input.cargo"), ...more },
});
const workflow = (name, each, ms, last) => ({
  name,
  steps: {
    first: { ...step("quick.once", "first"), compensate: step("quick.safe", "undo") },
    each: { ...step(each, `each${from("item")}`, { ms }), for_each: "input.items" },
    last: { ...step(last, "last", { failures: from("input.failures") }), needs: ["first", "each"] },
  },
});
const WORKFLOWS = {
  mixed: workflow("mixed", "slow.safe", 30, "http.once"),
  quick: workflow("quick", "quick.safe", 0, "quick.once"),
};

const mesh = await connect();
const failure = ({ code, notStarted, message }) => ({ code, notStarted, detail: message });
const outcome = (promise) =>
  promise.then((result) => {
    const parts = result.first ? [result.first, ...result.each, result.last] : [result];
    return { tokens: parts.map(({ token }) => token), intact: parts.every(({ cargo }) => isIntact(cargo)) };
  }, failure);

function draw(random, op, pool = random.pick(["quick", "quick", "slow", "http"])) {
  const ms = pool === "quick" ? 0 : random.chance(0.03) ? random.between(1000, 4000) : random.between(5, 200);
  const failures = random.chance(0.02) ? random.pick([1, 1, 9]) : 0;
  const options = { priority: random.pick([2, 5, 5, 8]) };
  if (random.chance(0.1)) options.retries = random.pick([0, 1]);
  if (random.chance(0.7)) options.backoff = [random.pick([0, 300])];
  return { capability: `${pool}.${random.pick(["once", "safe"])}`, input: { op, ms, failures }, options };
}

async function call(request, { capability, input, options }) {
  note("sent", { request, kind: "call", capability, input, options });
  const answer = mesh.call(capability, { ...input, cargo: CARGO }, { ...options, timeout: 20_000 });
  note("told", { request, ...(await outcome(answer)) });
}

/** With no `capability`, it starts a run. */
async function submit(request, { capability, input, options }, cancelAfter) {
  note("sent", { request, kind: capability ? "task" : "run", capability, input, options });
  const payload = { ...input, cargo: CARGO };
  let task;
  try {
    task = await (capability
      ? mesh.submit(capability, payload, options)
      : mesh.run(WORKFLOWS[input.flow], payload, options));
  } catch (error) {
    note("refused", { request, ...failure(error) });
    if (options.idempotencyKey === undefined || !error.retryable || request.endsWith("++")) return;
    await sleep(1000);
    return submit(`${request}+`, { capability, input, options });
  }
  note("accepted", { request, id: task.id, duplicate: task.duplicate });
  if (cancelAfter !== undefined) {
    await sleep(cancelAfter);
    note("cancelling", { request, id: task.id });
    note("cancelled", { request, id: task.id, ...(await task.cancel().then(({ state }) => ({ state }), failure)) });
  }
  let told;
  do told = await outcome(task.result());
  while (told.code === "BROKER_UNAVAILABLE");
  note("told", { request, ...told });
}

const asRun = (random, op, flow = "mixed") => ({
  input: { op, flow, items: [0, 1], failures: Number(random.chance(0.15)) },
  options: {},
});

/** The same request from several places at once, now and then with another payload. */
function submitKeyed(random, request) {
  const key = `key${Math.floor(now() / KEY_PERIOD)}`;
  const shared = seeded(seed, key);
  const { capability, input, options } = shared.chance(0.1) ? asRun(shared, key) : draw(shared, key);
  const copies = random.pick([["a"], ["a"], ["a", "b"]]).map((copy) => {
    const variant = Number(random.chance(0.15));
    return submit(request + copy, {
      capability,
      input: { ...input, variant },
      options: { ...options, idempotencyKey: key },
    });
  });
  return Promise.all(copies);
}

function sendAny(random, request) {
  if (random.chance(0.2)) return call(request, draw(random, request));
  if (random.chance(0.1)) return submitKeyed(random, request);
  const cancelAfter = random.chance(0.04) ? random.between(0, 150) : undefined;
  if (random.chance(0.04)) return submit(request, asRun(random, request), cancelAfter);
  const task = draw(random, request);
  if (random.chance(0.03)) task.options.delay = random.between(100, 3000);
  if (random.chance(0.02)) task.options.ttl = random.between(200, 3000);
  return submit(request, task, cancelAfter);
}

function sendQuick(random, request) {
  if (random.chance(0.03)) return submitKeyed(random, request);
  const cancelAfter = random.chance(0.02) ? random.between(0, 20) : undefined;
  const work = random.chance(0.04) ? asRun(random, request, "quick") : draw(random, request, "quick");
  return submit(request, work, cancelAfter);
}

/** Once the faults have healed, every capability must work again. */
async function probe(capability) {
  for (let tries = 0; ; tries++) {
    const input = { op: `probe.${life}.${capability}.${tries}`, cargo: CARGO };
    const both = [mesh.call(capability, input), mesh.submit(capability, input).then((task) => task.result())];
    if ((await Promise.all(both.map(outcome))).every(({ tokens }) => tokens)) return;
    await sleep(500);
  }
}

let finishing = false;
process.on("message", (message) => {
  finishing ||= message.finish;
});
ready();

/** Sends its share of the rate, with at most `window` open. Of what an outage held back it makes up for `makeUp` ms. */
async function flow(send, { label, share, window, makeUp }) {
  const open = new Set();
  for (let count = 0, due = now(); !finishing; await sleep(50)) {
    for (due = Math.max(due, now() - makeUp); due < now() && open.size < window; due += 1000 / (rate * share)) {
      const request = `${life}.${label}${count++}`;
      const sending = send(seeded(seed, request), request).finally(() => open.delete(sending));
      open.add(sending);
    }
  }
  await Promise.all(open);
}

await Promise.all([
  flow(sendAny, { label: "m", share: 0.3, window: 1000, makeUp: 5000 }),
  // Work is handed over only while it ends promptly, so this flow never piles up.
  flow(sendQuick, { label: "q", share: 0.7, window: 32, makeUp: 60_000 }),
]);
await Promise.all(["quick.safe", "slow.safe", "http.safe"].map(probe));
process.send({ finished: true });
