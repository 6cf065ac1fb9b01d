import { durationSchema } from "../../protocol/duration.js";
import { parseInput } from "../../protocol/errors.js";
import { agentIdSchema } from "../../protocol/names.js";
import type { Payload } from "../../protocol/payload.js";
import { plain, printJson, printTable } from "../output.js";
import { withSidecar } from "../with-sidecar.js";
import type { WorkFlags } from "./flags.js";
import { brief, ChunkPrinter, describeError, printEnding, printExactJson, printResult, toJson } from "./print.js";
import { readRequest } from "./request.js";

const JSON_LINES = {
  onChunk: (chunk: Payload, attempt: number) => console.log(toJson({ chunk, attempt })),
  onRestart: (attempt: number) => console.log(toJson({ attempt })),
};

export async function call(capability: string, payload: string | undefined, { stream, ...flags }: WorkFlags) {
  const { input, options, trace } = await readRequest(payload, flags);
  const chunks = new ChunkPrinter();
  const { onChunk, onRestart } = flags.json ? JSON_LINES : chunks;
  await withSidecar(async (sidecar, signal) => {
    const { result, agent, messageId, traceId, usage } = await sidecar
      .call(capability, input, options, { trace, signal, onChunk: stream ? onChunk : undefined, onRestart })
      .finally(() => chunks.endLine());
    const answer = { result, agent, message_id: messageId, trace_id: traceId, usage };
    if (flags.json) return console.log(toJson(answer, stream ? undefined : 2));
    if (!stream || result.line !== "null") printResult(result);
    if (process.stderr.isTTY) console.error(plain(`from ${agent}, trace ${traceId}`));
  });
}

export async function broadcast(capability: string, payload: string | undefined, flags: WorkFlags) {
  const { input, options, trace } = await readRequest(payload, flags);
  await withSidecar(async (sidecar, signal) => {
    const outcomes = await sidecar.broadcast(capability, input, options, { trace, signal });
    outcomes.sort((a, b) => a.agent.localeCompare(b.agent));
    if (outcomes.some((outcome) => "error" in outcome)) process.exitCode = 1;
    if (flags.json) return printExactJson({ outcomes });
    printTable(
      ["AGENT", "OUTCOME"],
      outcomes.map((outcome) => [
        outcome.agent,
        "error" in outcome ? describeError(outcome.error) : brief(outcome.result),
      ]),
    );
  });
}

export const readWaitTime = (given: unknown, flag: string): number =>
  typeof given === "string" ? parseInput(durationSchema, given, flag) : Infinity;

export async function submit(capability: string, payload: string | undefined, { wait, waitFor, ...flags }: WorkFlags) {
  const { input, options, trace } = await readRequest(payload, flags);
  const waitMs = readWaitTime(waitFor, "--wait-for");
  await withSidecar(async (sidecar, signal) => {
    const receipt = await sidecar.tasks.submit(capability, input, options, { trace });
    if (receipt.duplicate && !flags.json) console.error("The key was used before, so this is the first task with it.");
    if (!wait && waitFor === undefined) return flags.json ? printJson(receipt) : console.log(receipt.id);
    // Said before the wait, so that the id is not lost to a Ctrl-C.
    console.error(`Waiting for task ${receipt.id}`);
    printEnding(await sidecar.tasks.wait(receipt.id, waitMs, { signal }), flags.json);
  });
}

export async function ping(agent: string, { json }: WorkFlags) {
  const agentId = parseInput(agentIdSchema, agent, "The agent's id");
  await withSidecar(async (sidecar) => {
    const pong = await sidecar.ping(agentId);
    if (json) printJson(pong);
    else console.log(`${pong.agent} answered in ${pong.ms.toFixed(1)} ms, with ${pong.load} running or waiting`);
  });
}
