import { stringifyWithPayloads } from "../../protocol/payload.js";
import type { RunView } from "../workflows/view.js";
import { listWithPayloads } from "./task-json.js";

export const runJson = (run: RunView): string =>
  stringifyWithPayloads({
    ...run,
    questions: run.questions && listWithPayloads(run.questions),
    steps: listWithPayloads(run.steps),
  });
