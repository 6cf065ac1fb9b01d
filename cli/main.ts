#!/usr/bin/env node
import { Command } from "commander";
import manifest from "../package.json" with { type: "json" };
import * as natsServer from "./commands/nats-server.js";
import { printError } from "./output.js";

const program = new Command("agent-reach")
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError("Add --help to see the usage.");

// Each command imports what it needs inside its action, so the others cost nothing at start.
natsServer.register(program);

// A reader that has seen enough, such as `head`, is no error.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

program.parseAsync().catch((error: unknown) => {
  printError(error);
  process.exit(1);
});
