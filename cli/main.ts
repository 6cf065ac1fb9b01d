#!/usr/bin/env node
import { Command } from "commander";
import manifest from "../package.json" with { type: "json" };
import * as agents from "./commands/agents.js";
import * as broadcast from "./commands/broadcast.js";
import * as call from "./commands/call.js";
import * as natsServer from "./commands/nats-server.js";
import * as ping from "./commands/ping.js";
import * as submit from "./commands/submit.js";
import * as task from "./commands/task.js";
import { printError } from "./output.js";

const program = new Command("agent-reach")
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError("Add --help to see the usage.");

// Each command imports what it needs inside its action, so the others cost nothing at start.
call.register(program);
submit.register(program);
task.register(program);
broadcast.register(program);
agents.register(program);
ping.register(program);
natsServer.register(program);

// A reader that has seen enough, such as `head`, is no error.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

program.parseAsync().catch((error: unknown) => {
  printError(error);
  process.exit(1);
});
