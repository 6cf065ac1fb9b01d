import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("nats-server")
    .description("print the nats-server program that `up` runs, and fetch one if there is none")
    .action(async () => {
      const { findNatsServer } = await import("../../broker/nats-binary.js");
      console.log(await findNatsServer());
    });
}
