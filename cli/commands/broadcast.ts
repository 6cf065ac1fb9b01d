import type { Command } from "commander";
import { workCommand } from "../work/flags.js";

export function register(program: Command): void {
  workCommand(program, "broadcast", "call every agent that offers a capability").action(
    async (capability, payload, flags) => (await import("../work/send.js")).broadcast(capability, payload, flags),
  );
}
