import type { Command } from "commander";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";
import { printTable } from "../output.js";

interface PinFlags extends JsonFlag {
  strict?: boolean;
  remove?: boolean;
}

export function register(program: Command): void {
  const command = operatorCommand(program, "pin", "list static routes, or send a capability's work to one agent")
    .argument("[capability]", "a tag, an alias or an intent")
    .argument("[agent]", "an agent id, or type:domain for all its instances")
    .option("--strict", "use no other agent while this one is away")
    .option("--remove", "go back to routing by score");
  command.action((capability: string | undefined, target: string | undefined, flags: PinFlags) => {
    if (capability === undefined && !flags.remove) return list(flags);
    if (capability === undefined || Boolean(flags.remove) === (target !== undefined)) {
      return command.error("error: give a capability, and then either an agent or --remove");
    }
    if (flags.remove) {
      return report(
        flags,
        ({ directory }) => directory.admin("unpin", { capability }),
        () => say(`"${capability}" is routed by score again.`),
      );
    }
    return report(
      flags,
      ({ directory }) => directory.admin("pin", { capability, target, strict: flags.strict }),
      (pin) =>
        say(
          `"${pin.capability}" goes to ${pin.target}${pin.strict ? " only" : ", and to others only when that cannot take it"}.`,
        ),
    );
  });
}

const list = (flags: JsonFlag) =>
  report(
    flags,
    ({ directory }) => ({ pins: [...directory.catalog.all("pin").values()] }),
    ({ pins }) => {
      if (pins.length === 0) return say("No route is pinned. Pin one with: agent-reach pin <capability> <agent>");
      printTable(
        ["CAPABILITY", "AGENT", "STRICT"],
        pins.map((pin) => [pin.capability, pin.target, pin.strict]),
      );
    },
  );
