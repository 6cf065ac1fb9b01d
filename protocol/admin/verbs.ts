import { drain, pin, resume, unpin, weight } from "./controls.js";
import { applyDictionary, removeFromDictionary } from "./dictionary.js";
import { applyPolicy, clearPolicy } from "./policy.js";
import { restore } from "./restore.js";
import { deleteSchedule, saveSchedule } from "./schedules.js";
import { deleteWorkflow, saveWorkflow } from "./workflows.js";

/** What the registry serves on `reach.admin.<verb>`, and what `Directory.admin` sends. One line for each. */
export const ADMIN_VERBS = {
  weight,
  drain,
  resume,
  pin,
  unpin,
  "dictionary-apply": applyDictionary,
  "dictionary-remove": removeFromDictionary,
  "policy-apply": applyPolicy,
  "policy-clear": clearPolicy,
  restore,
  "schedule-save": saveSchedule,
  "schedule-delete": deleteSchedule,
  "workflow-save": saveWorkflow,
  "workflow-delete": deleteWorkflow,
};

export type VerbName = keyof typeof ADMIN_VERBS;
export type ResultOf<Name extends VerbName> = ReturnType<(typeof ADMIN_VERBS)[Name]["decide"]>["result"];
