import type { Command } from "commander";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";
import { printTable } from "../output.js";

export function register(program: Command): void {
  const dictionary = program.command("dictionary").description("define capabilities, aliases and intents");

  operatorCommand(dictionary, "apply", "add or update the entries of a YAML or JSON file")
    .argument("<file>", "a path, or - for the standard input")
    .option("--replace", "also remove the entries that the file lacks")
    .action(async (file: string, flags: JsonFlag & { replace?: boolean }) => {
      const { readDocument } = await import("../read-document.js");
      const { dictionarySchema } = await import("../../protocol/dictionary.js");
      const { value } = await readDocument(dictionarySchema, file);
      await report(
        flags,
        ({ directory }) => directory.admin("dictionary-apply", { dictionary: value, replace: flags.replace }),
        ({ capabilities, intents, strict, removed }) => {
          say(
            `The dictionary is applied${strict ? ", and strict" : ""}. Capabilities: ${capabilities}. Intents: ${intents}.`,
          );
          if (removed.length > 0) say(`Removed: ${removed.join(", ")}`);
        },
      );
    });

  operatorCommand(dictionary, "show", "list the entries; --json prints a file that `apply` reads").action(
    async (flags: JsonFlag) => {
      const { dictionaryOf } = await import("../../protocol/dictionary.js");
      await report(
        flags,
        ({ directory }) => dictionaryOf(directory.catalog),
        ({ capabilities, intents, strict }) => {
          const rows = [
            ...Object.entries(capabilities).map(([name, { aliases, description, input_schema, output_schema }]) => {
              const schemas = [input_schema && "input", output_schema && "output"].filter(Boolean).join(", ");
              return [name, "capability", aliases.join(", ") || null, schemas || null, description];
            }),
            ...Object.entries(intents).map(([name, tags]) => [name, "intent", null, null, tags.join(" + ")]),
          ];
          if (rows.length === 0) say("The dictionary is empty. Fill it with: agent-reach dictionary apply <file>");
          else printTable(["NAME", "KIND", "ALIASES", "SCHEMAS", "MEANING"], rows);
          if (strict) say("It is strict: agents may offer only these capabilities.");
        },
      );
    },
  );

  operatorCommand(dictionary, "remove", "remove a capability's definition, an alias or an intent")
    .argument("<name>")
    .action((name: string, flags: JsonFlag) =>
      report(
        flags,
        ({ directory }) => directory.admin("dictionary-remove", { name }),
        ({ removed }) => say(`Removed: ${removed.join(", ")}`),
      ),
    );
}
