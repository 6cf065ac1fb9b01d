import { z } from "zod";
import { parseInput, ReachError } from "../../protocol/errors.js";
import { Payload } from "../../protocol/payload.js";
import { TASK_STATES } from "../../protocol/task.js";
import type { TaskView } from "../../sidecar/requests.js";
import type { Sidecar } from "../../sidecar/sidecar.js";
import { type JsonFlag, say } from "../operator.js";
import { printJson, printTable } from "../output.js";
import { withSidecar } from "../with-sidecar.js";
import type { WorkFlags } from "../work/flags.js";
import { brief, describeError, printEnding, printExactJson, reportEnding } from "../work/print.js";
import { readRequest } from "../work/request.js";
import { readWorkflowArgument } from "./files.js";
import { noteOf, Progress, stateOf, timeOf } from "./progress.js";

interface RunFlags extends WorkFlags {
  input?: string;
  breakBefore?: string[];
  detach?: boolean;
}

const filterSchema = z
  .object({
    state: z.enum(TASK_STATES),
    workflow: z.string().refine((name) => !/@\d+$/.test(name), "takes a name without its version"),
    tenant: z.string(),
    limit: z.coerce.number().int().min(1),
  })
  .partial();

export async function start(
  argument: string,
  payload: string | undefined,
  { input: flag, breakBefore, detach, ...flags }: RunFlags,
) {
  if (payload !== undefined && flag !== undefined)
    throw new ReachError("INVALID_INPUT", "The input is given twice. Remove one.");
  const workflow = await readWorkflowArgument(argument);
  const { input, options, trace } = await readRequest(
    payload ?? flag ?? (argument === "-" ? "null" : undefined),
    flags,
  );
  await withSidecar(async (sidecar, signal) => {
    const receipt = await sidecar.runs.start(workflow, input, { ...options, break_before: breakBefore }, { trace });
    if (receipt.duplicate && !flags.json) console.error("The key was used before, so this is the first run with it.");
    if (detach) return flags.json ? printJson(receipt) : console.log(receipt.id);
    // Said before the wait, so that the id is not lost to a Ctrl-C.
    console.error(`Run ${receipt.id}`);
    await follow(sidecar, receipt.id, signal, flags);
  });
}

export const watch = (id: string, flags: JsonFlag) =>
  withSidecar((sidecar, signal) => follow(sidecar, id, signal, flags));

async function follow({ runs, tasks }: Sidecar, id: string, signal: AbortSignal, { json }: JsonFlag): Promise<void> {
  const progress = new Progress();
  for await (const run of runs.follow(id, { signal })) progress.print(run);
  if (!json) return printEnding(await tasks.get(id), false);
  const run = await runs.inspect(id);
  printExactJson(run);
  reportEnding(run);
}

export const inspect = (id: string, { json }: JsonFlag) =>
  withSidecar(async ({ runs }) => {
    const run = await runs.inspect(id);
    if (json) return printExactJson(run);
    const { workflow, version, state, phase, input, result, error } = run;
    say(
      `${workflow}${version ? `@${version}` : ""} is ${state}${phase === "stopping" || phase === "compensating" ? `, and ${phase}` : ""}`,
    );
    if (input) say(`input: ${brief(input)}`);
    printTable(
      ["STEP", "STATE", "AGENT", "TIME", "RESULT"],
      run.steps.map((step) => [
        step.name,
        stateOf(step),
        step.agent,
        timeOf(step),
        noteOf(run, step) ?? (step.result && brief(step.result)),
      ]),
    );
    if (result) say(`output: ${brief(result)}`);
    if (error) say(describeError(error));
  });

export async function list(flags: JsonFlag) {
  const filter = parseInput(filterSchema, flags, "The options");
  await withSidecar(async (sidecar) => {
    const runs = await sidecar.runs.list(filter);
    if (flags.json) return printExactJson({ runs });
    if (runs.length === 0) return say("No run matches.");
    printTable(
      ["ID", "STATE", "WORKFLOW", "ATTEMPT", "CREATED", "ERROR"],
      runs.map((run) => [
        run.id,
        run.state,
        run.capability.replace("workflow:", ""),
        run.attempt,
        run.created_at,
        run.error?.code,
      ]),
    );
  });
}

const act = ({ json }: JsonFlag, action: (sidecar: Sidecar) => Promise<TaskView>, outcome?: string) =>
  withSidecar(async (sidecar) => {
    const run = await action(sidecar);
    if (json) printExactJson(run);
    else if (run.state === "completed") say("The run has already completed.");
    else
      say(
        `${outcome ?? `The run is ${run.state === "ack_received" ? "going on" : run.state}`}. Follow it with: agent-reach workflow watch ${run.id}`,
      );
  });

export const steer = (verb: "cancel" | "retry", id: string, flags: JsonFlag) =>
  act(flags, ({ tasks }) => tasks[verb](id));

export const resume = (id: string, step: string | undefined, flags: JsonFlag) =>
  act(flags, ({ runs }) => runs.resume(id, step));

export const answer = (
  id: string,
  step: string | undefined,
  approved: boolean,
  flags: JsonFlag & { reason?: string },
) =>
  act(
    flags,
    async ({ runs, tasks }) => {
      const waiting = (await runs.inspect(id, {}, { results: false })).steps.filter(
        ({ state }) => state === "awaiting_approval",
      );
      if (waiting.length === 0)
        throw new ReachError(
          "CONFLICT",
          `The run ${id} waits for no approval. See \`agent-reach workflow inspect ${id}\`.`,
        );
      const chosen = step ?? (waiting.length === 1 ? waiting[0]?.name : undefined);
      return tasks.answer(id, chosen, Payload.fromValue({ approved, reason: flags.reason }));
    },
    approved ? undefined : "The step is rejected, so the run fails",
  );
