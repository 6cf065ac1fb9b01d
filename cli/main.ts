#!/usr/bin/env node
import { Command } from "commander";
import manifest from "../package.json" with { type: "json" };
import { printError } from "./print-error.js";
import { cacheCompiledCode } from "./v8.js";

/** In the order of the help. */
const COMMANDS = {
  up: () => import("./commands/up.js"),
  registry: () => import("./commands/registry.js"),
  sidecar: () => import("./commands/sidecar.js"),
  token: () => import("./commands/token.js"),
  mcp: () => import("./commands/mcp.js"),
  demo: () => import("./commands/demo.js"),
  "new": () => import("./commands/new.js"),
  call: () => import("./commands/call.js"),
  submit: () => import("./commands/submit.js"),
  task: () => import("./commands/task.js"),
  run: () => import("./commands/run.js"),
  workflow: () => import("./commands/workflow.js"),
  broadcast: () => import("./commands/broadcast.js"),
  agents: () => import("./commands/agents.js"),
  ping: () => import("./commands/ping.js"),
  schedule: () => import("./commands/schedule.js"),
  planner: () => import("./commands/planner.js"),
  plan: () => import("./commands/plan.js"),
  "callback-secret": () => import("./commands/callback-secret.js"),
  trace: () => import("./commands/trace.js"),
  costs: () => import("./commands/costs.js"),
  doctor: () => import("./commands/doctor.js"),
  drill: () => import("./commands/drill.js"),
  explain: () => import("./commands/explain.js"),
  audit: () => import("./commands/audit.js"),
  weight: () => import("./commands/weight.js"),
  drain: () => import("./commands/drain.js"),
  resume: () => import("./commands/resume.js"),
  pin: () => import("./commands/pin.js"),
  dictionary: () => import("./commands/dictionary.js"),
  policy: () => import("./commands/policy.js"),
  backup: () => import("./commands/backup.js"),
  restore: () => import("./commands/restore.js"),
  init: () => import("./commands/init.js"),
  creds: () => import("./commands/creds.js"),
  federate: () => import("./commands/federate.js"),
  "nats-server": () => import("./commands/nats-server.js"),
};

const program = new Command("agent-reach")
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError("Add --help to see the usage.");

if (Object.keys(process.env).some((name) => name.startsWith("OTEL_"))) {
  program.hook("preAction", async () => (await import("../sidecar/observe/otlp.js")).exportSpans());
}

// A reader that has seen enough, such as `head`, is no error.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

async function main(): Promise<void> {
  cacheCompiledCode();
  // Only the command that is named loads. The help, and the suggestion for a mistyped name, need them all.
  const all = Object.entries(COMMANDS);
  const named = all.filter(([name]) => name === process.argv[2]);
  for (const [, load] of named.length > 0 ? named : all) (await load()).register(program);
  await program.parseAsync();
}

main().catch((error: unknown) => {
  printError(error);
  process.exit(1);
});
