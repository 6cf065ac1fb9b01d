import type { StoredTask } from "../../broker/task-store.js";
import { ReachError } from "../../protocol/errors.js";
import type { WorkOptions } from "../../protocol/options.js";
import { isBreakpoint, questionId } from "../../protocol/workflow/approval.js";
import type { Origin, Receipt, TaskView } from "../requests.js";
import { viewOf } from "../tasks/view.js";
import { raiseAlert } from "./alerts.js";
import { Committer } from "./committer.js";
import { Definitions } from "./definitions.js";
import { Driver } from "./driver.js";
import { Inspector, openRun } from "./inspector.js";
import { Relay } from "./relay.js";
import { RunLog } from "./run-log.js";
import type { RunParts } from "./runs.js";
import { Starter } from "./starter.js";

/** Puts together the parts that run workflows. */
export class Engine {
  readonly starter: Starter;
  readonly relay: Relay;
  readonly inspector: Inspector;
  readonly #parts: RunParts;
  readonly #driver: Driver;

  constructor(parts: RunParts) {
    this.#parts = parts;
    const definitions = new Definitions(parts.context);
    const log = new RunLog(parts.context, definitions);
    const committer = new Committer(parts);
    this.#driver = new Driver(parts, log, committer);
    this.relay = new Relay(parts.context, this.#driver);
    this.starter = new Starter(parts, { definitions, log, committer, driver: this.#driver });
    this.inspector = new Inspector(parts, log);
    parts.context.peers.serve("step_result", async ({ task, after }, body) =>
      String((await this.#driver.takeResult({ task, body, seq: after })) ?? ""),
    );
  }

  alert(chore: unknown): Promise<void> {
    return raiseAlert(this.#parts, chore);
  }

  /** The change is stored with a chore, so a failure here only makes it take effect later. */
  settle(run: string): Promise<void> {
    return this.#driver
      .advance({ v: 1, kind: "advance", run })
      .catch((error: unknown) => this.#parts.context.log.warn({ err: error }, "Could not advance a run at once"));
  }

  async resume(id: string, step: string | undefined, origin: Origin): Promise<TaskView> {
    const { context } = this.#parts;
    let stored = await openRun(context, id, origin);
    const { state, questions = [] } = stored.task;
    const open = state === "input_required" ? questions.flatMap((one) => (one.answer === undefined ? one.id : [])) : [];
    const chosen = open.filter((one) =>
      step === undefined ? isBreakpoint(one) : one === questionId(step, "breakpoint"),
    );
    if (chosen.length === 0) {
      const waits = open.map((one) =>
        isBreakpoint(one) ? `at the breakpoint ${one}` : `for the approval of "${one}"`,
      );
      const now = waits.length > 0 ? `It waits ${waits.join(" and ")}` : `It is ${state}`;
      throw new ReachError(
        "CONFLICT",
        `The run ${id} is not paused${step === undefined ? "" : ` before "${step}"`}. ${now}.`,
      );
    }
    for (const question of chosen) {
      ({ stored } = await context.store.apply(stored, {
        type: "answer",
        questionId: question,
        answer: "true",
        pool: "",
      }));
    }
    return viewOf(context, stored);
  }

  async replay(record: StoredTask, options: WorkOptions, origin: Origin): Promise<Receipt> {
    const { state, results } = await this.inspector.read(record);
    return this.starter.start(state.workflow.definition, results.input, options, origin);
  }
}
