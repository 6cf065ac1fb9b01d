// Random workflows on a simulated mesh: advances come in any order, twice or late, and commits lose their races.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Payload } from "../../protocol/payload.js";
import { isFinished } from "../../protocol/task.js";
import { newRunTask, step } from "../../protocol/task-machine.js";
import { entrySchema } from "../../protocol/workflow/log.js";
import { Results } from "../../protocol/workflow/results.js";
import { RunState } from "../../protocol/workflow/run-state.js";
import { Turn } from "../../protocol/workflow/turn.js";
import { validateWorkflow } from "../../protocol/workflow/validate.js";
import { $ } from "./support.js";

const BROKEN = { code: "AGENT_ERROR", detail: "broken", retryable: false };
const CANCELLED = { code: "CANCELLED", detail: "cancelled", retryable: false };

const specsOf = (failures) =>
  fc.array(
    fc.record({
      needs: fc.array(fc.nat(), { maxLength: 3 }),
      items: fc.option(fc.nat(4), { freq: 2 }),
      concurrency: fc.integer({ min: 1, max: 3 }),
      skipped: fc.constantFrom(false, false, false, true),
      approval: fc.constantFrom(false, false, false, true),
      fails: fc.constantFrom(false, false, failures),
      fallback: fc.constantFrom(undefined, "works", failures ? "fails" : undefined),
      undo: fc.boolean(),
    }),
    { minLength: 1, maxLength: 8 },
  );

function workflowOf(specs) {
  const steps = specs.map((spec, at) => ({
    capability: "main",
    needs: at === 0 ? [] : spec.needs.map((n) => `s${n % at}`),
    input: spec.items === null ? `s${at}` : `s${at}.${$("item")}`,
    when: !spec.skipped,
    approval: spec.approval,
    fallback: spec.fallback,
    compensate: spec.undo ? { capability: "undo", input: $("result") } : undefined,
    ...(spec.items !== null && {
      for_each: Array.from({ length: spec.items }, (_, n) => n),
      concurrency: spec.concurrency,
    }),
  }));
  return validateWorkflow({ steps: Object.fromEntries(steps.map((one, at) => [`s${at}`, one])) });
}

const outputOf = (specs) =>
  Object.fromEntries(
    specs.map(({ skipped, items }, at) => [
      `s${at}`,
      skipped ? null : items === null ? `s${at}` : Array.from({ length: items }, (_, n) => `s${at}.${n}`),
    ]),
  );

class Simulation {
  record = newRunTask({ work: { message_id: "run" } }, 0);
  log = [];
  /** Ends that have yet to be applied, and those that may come again. */
  pending = [];
  delivered = [];
  started = new Set();
  /** The effects that stand, in the order in which the run learned of them. */
  standing = [];
  output;
  repaired = false;

  constructor(specs, choices) {
    this.specs = specs;
    this.workflow = workflowOf(specs);
    this.choose = (count) => choices.next().value % count;
    this.sidecars = [this.sidecar(), this.sidecar(), this.sidecar()];
  }

  sidecar() {
    const state = new RunState(this.workflow, { definition: "", allowance: 1000 }, 0);
    return { state, results: new Results(state, Payload.NULL), read: 0 };
  }

  catchUp(sidecar) {
    for (const text of this.log.slice(sidecar.read))
      for (const event of entrySchema.parse(JSON.parse(text)).events) sidecar.state.apply(event, 0);
    sidecar.state.journal.keep();
    sidecar.read = this.log.length;
    return sidecar;
  }

  /** One sidecar takes some advances. Its commit loses if it was behind, and now and then for no reason. */
  advance() {
    const at = this.choose(3);
    if (this.choose(10) === 0) this.sidecars[at] = this.sidecar();
    const sidecar = this.choose(3) === 0 ? this.sidecars[at] : this.catchUp(this.sidecars[at]);
    const { state, results } = sidecar;
    const news = this.pending.filter(() => this.choose(2) === 0);
    const repeats = this.delivered.filter(() => this.choose(4) === 0);
    const turn = new Turn(this.record, state, results, 0, () => "");
    const ends = this.choose(2) ? [...news, ...repeats, ...news] : [...repeats, ...news.reverse()];
    for (const { start, ending } of ends) turn.end(start.ref, ending);
    expect(turn.decide()).toEqual([]);
    if (sidecar.read < this.log.length || this.choose(5) === 0) {
      state.journal.rollBack();
      return results.clear();
    }
    state.journal.keep();
    sidecar.read = this.log.push(JSON.stringify({ v: 1, at: 0, events: turn.events }));
    this.pending = this.pending.filter((end) => !news.includes(end));
    this.delivered.push(...news);
    for (const { start, ending } of news)
      if (start.role !== "undo" && !ending.error) this.standing.push(start.input.value);
    for (const start of turn.starts.values()) this.start(start, state);
    this.settle(state, turn);
  }

  start(start, state) {
    const { ref, role, input, action } = start;
    const spec = this.specOf(input.value);
    const { step: definition, active } = state.stepNamed(ref.step);
    expect(this.started.has(ref.id)).toBe(false);
    this.started.add(ref.id);
    if (role === "undo") {
      expect(this.pending).toEqual([]);
      expect(input.value).toBe(this.standing.findLast((name) => this.specOf(name).undo));
      this.standing = this.standing.filter((name) => name !== input.value);
    } else {
      expect(this.standing).not.toContain(input.value);
      expect(active).toBeLessThanOrEqual(definition.concurrency);
      for (const need of definition.needs)
        expect(this.standing).toEqual(expect.arrayContaining([outputOf(this.specs)[need] ?? []].flat()));
    }
    const fails = !this.repaired && (role === "main" ? spec.fails : action.capability === "fails");
    this.pending.push({ start, ending: fails ? { error: BROKEN } : { result: input.line } });
  }

  settle({ head, waiting }, turn) {
    if (head.phase === "stopping")
      for (const end of this.pending) if (this.choose(2)) end.ending = { error: CANCELLED };
    if (isFinished(this.record.state) || this.record.attempt !== head.round) return;
    this.output = turn.output?.value;
    const questions = [...waiting].map((one) => ({
      id: one.step.name,
      question: "",
      answer: this.choose(2) ? "true" : undefined,
    }));
    const state = head.phase === "ended" ? (head.stop?.state ?? "completed") : "ack_received";
    this.record = step(this.record, { type: "advance", state, questions }, 0);
  }

  specOf(name) {
    return this.specs[Number.parseInt(name.slice(1), 10)];
  }

  change(change) {
    this.record = step(this.record, change, 0) ?? this.record;
  }

  runToEnd() {
    for (let turns = 0; ; turns++) {
      const { head } = this.catchUp(this.sidecar()).state;
      if (head.phase === "ended" && head.round === this.record.attempt) break;
      expect(turns).toBeLessThan(2000);
      this.advance();
    }
    expect(this.pending).toEqual([]);
    expect(isFinished(this.record.state)).toBe(true);
  }
}

const choices = fc.integer({ min: 1, max: 2147483646 }).map(function* (seed) {
  for (let value = seed; ; value = (value * 48271) % 2147483647) yield value >> 8;
});
const holds = (...property) => fc.assert(fc.property(...property), { seed: 20270102, numRuns: 150 });

test("with no failure, a run gives the same output whatever the order, and starts each task once", () => {
  holds(specsOf(false), choices, (specs, chosen) => {
    const run = new Simulation(specs, chosen);
    run.runToEnd();
    expect(run.output).toEqual(outputOf(specs));
    expect(run.started.size).toBe(Object.values(run.output).flat().filter(Boolean).length);
  });
});

test("a run with failures ends with all compensated, and a retry completes it without repeating what stands", () => {
  holds(specsOf(true), choices, (specs, chosen) => {
    const run = new Simulation(specs, chosen);
    run.runToEnd();
    const fails = specs.some((spec) => spec.fails && spec.fallback !== "works" && !spec.skipped && spec.items !== 0);
    expect(run.record.state).toBe(fails ? "failed" : "completed");
    if (fails) expect(run.standing.filter((name) => run.specOf(name).undo)).toEqual([]);
    run.repaired = true;
    run.change({ type: "retry" });
    run.runToEnd();
    expect(run.output).toEqual(outputOf(specs));
  });
});

test("cancels and retries at any moment leave a run that can still complete", () => {
  holds(
    specsOf(false),
    choices,
    fc.array(fc.constantFrom("advance", "advance", "advance", "cancel", "retry"), { maxLength: 30, size: "max" }),
    (specs, chosen, acts) => {
      const run = new Simulation(specs, chosen);
      for (const type of acts) type === "advance" ? run.advance() : run.change({ type, reason: "cancelled" });
      run.runToEnd();
      run.change({ type: "retry" });
      run.runToEnd();
      expect(run.output).toEqual(outputOf(specs));
    },
  );
});
