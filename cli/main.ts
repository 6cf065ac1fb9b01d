#!/usr/bin/env node
import { Command } from "commander";
import manifest from "../package.json" with { type: "json" };
import * as agents from "./commands/agents.js";
import * as audit from "./commands/audit.js";
import * as backup from "./commands/backup.js";
import * as broadcast from "./commands/broadcast.js";
import * as call from "./commands/call.js";
import * as callbackSecret from "./commands/callback-secret.js";
import * as costs from "./commands/costs.js";
import * as creds from "./commands/creds.js";
import * as demo from "./commands/demo.js";
import * as dictionary from "./commands/dictionary.js";
import * as doctor from "./commands/doctor.js";
import * as drain from "./commands/drain.js";
import * as drill from "./commands/drill.js";
import * as explain from "./commands/explain.js";
import * as federate from "./commands/federate.js";
import * as init from "./commands/init.js";
import * as mcp from "./commands/mcp.js";
import * as natsServer from "./commands/nats-server.js";
import * as newAgent from "./commands/new.js";
import * as pin from "./commands/pin.js";
import * as ping from "./commands/ping.js";
import * as plan from "./commands/plan.js";
import * as planner from "./commands/planner.js";
import * as policy from "./commands/policy.js";
import * as registry from "./commands/registry.js";
import * as restore from "./commands/restore.js";
import * as resume from "./commands/resume.js";
import * as run from "./commands/run.js";
import * as schedule from "./commands/schedule.js";
import * as sidecar from "./commands/sidecar.js";
import * as submit from "./commands/submit.js";
import * as task from "./commands/task.js";
import * as token from "./commands/token.js";
import * as trace from "./commands/trace.js";
import * as up from "./commands/up.js";
import * as weight from "./commands/weight.js";
import * as workflow from "./commands/workflow.js";
import { printError } from "./output.js";

const program = new Command("agent-reach")
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError("Add --help to see the usage.");

// Each command imports what it needs inside its action, so the others cost nothing at start.
up.register(program);
registry.register(program);
sidecar.register(program);
token.register(program);
mcp.register(program);
demo.register(program);
newAgent.register(program);
call.register(program);
submit.register(program);
task.register(program);
run.register(program);
workflow.register(program);
broadcast.register(program);
agents.register(program);
ping.register(program);
schedule.register(program);
planner.register(program);
plan.register(program);
callbackSecret.register(program);
trace.register(program);
costs.register(program);
doctor.register(program);
drill.register(program);
explain.register(program);
audit.register(program);
weight.register(program);
drain.register(program);
resume.register(program);
pin.register(program);
dictionary.register(program);
policy.register(program);
backup.register(program);
restore.register(program);
init.register(program);
creds.register(program);
federate.register(program);
natsServer.register(program);

if (Object.keys(process.env).some((name) => name.startsWith("OTEL_"))) {
  program.hook("preAction", async () => (await import("../sidecar/observe/otlp.js")).exportSpans());
}

// A reader that has seen enough, such as `head`, is no error.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

program.parseAsync().catch((error: unknown) => {
  printError(error);
  process.exit(1);
});
