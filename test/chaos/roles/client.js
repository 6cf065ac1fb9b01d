// Sends a seeded mix of work at a steady rate, and notes all that it asks for and is told.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "agent-reach";
import { seeded } from "../random.js";
import { note, now, ready } from "./journal.js";
import { CARGO, isIntact } from "./work.js";

const [name, seed, rate] = process.argv.slice(2);
const life = `${name}.${process.env.CHAOS_LIFE}`;
const MAX_OPEN = 1500;
/** Clients that use a key within the same stretch of time use the same one. */
const KEY_PERIOD = 100;

const from = (path) => `\${${path}}`;
const step = (capability, label, more) => ({
  capability,
  input: { op: `${from("input.op")}/${label}`, cargo: from("input.cargo"), ...more },
});
const WORKFLOW = {
  name: "chaos",
  steps: {
    first: { ...step("quick.once", "first"), compensate: step("quick.safe", "undo") },
    each: { ...step("slow.safe", `each${from("item")}`, { ms: 30 }), for_each: "input.items" },
    last: { ...step("http.once", "last", { failures: from("input.failures") }), needs: ["first", "each"] },
  },
};

const mesh = await connect();
const failure = ({ code, notStarted, message }) => ({ code, notStarted, detail: message });
const outcome = (promise) =>
  promise.then((result) => {
    const parts = result.first ? [result.first, ...result.each, result.last] : [result];
    return { tokens: parts.map(({ token }) => token), intact: parts.every(({ cargo }) => isIntact(cargo)) };
  }, failure);

function draw(random, op) {
  const pool = random.chance(0.8) ? "quick" : random.pick(["slow", "http"]);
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
    task = await (capability ? mesh.submit(capability, payload, options) : mesh.run(WORKFLOW, payload, options));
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

const asRun = (random, op) => ({ input: { op, items: [0, 1], failures: Number(random.chance(0.15)) }, options: {} });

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

function send(count) {
  const request = `${life}.${count}`;
  const random = seeded(seed, request);
  if (random.chance(0.12)) return call(request, draw(random, request));
  if (random.chance(0.08)) return submitKeyed(random, request);
  const cancelAfter = random.chance(0.04) ? random.between(0, 150) : undefined;
  if (random.chance(0.02)) return submit(request, asRun(random, request), cancelAfter);
  const task = draw(random, request);
  if (random.chance(0.03)) task.options.delay = random.between(100, 3000);
  if (random.chance(0.02)) task.options.ttl = random.between(200, 3000);
  return submit(request, task, cancelAfter);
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

const open = new Set();
for (let count = 0, due = now(); !finishing; await sleep(20)) {
  // What an outage held back is made up for, but no more than a few seconds of it.
  for (due = Math.max(due, now() - 5000); due < now() && open.size < MAX_OPEN; due += 1000 / rate) {
    const sending = send(count++).finally(() => open.delete(sending));
    open.add(sending);
  }
}
await Promise.all([...open, ...["quick.safe", "slow.safe", "http.safe"].map(probe)]);
process.send({ finished: true });
