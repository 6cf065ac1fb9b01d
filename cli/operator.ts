import type { Command } from "commander";
import type { Sidecar } from "../sidecar/sidecar.js";
import { plain, printJson } from "./output.js";
import { JSON_FLAG } from "./work/flags.js";

export interface JsonFlag {
  json?: boolean;
}

/** A command that prints for people, or JSON with --json. */
export const operatorCommand = (parent: Command, name: string, description: string): Command =>
  parent
    .command(name)
    .description(description)
    .option(...JSON_FLAG);

/** Joins the mesh, runs `action` and prints its result. Warnings go to stderr in either form. */
export async function report<Result extends object>(
  { json }: JsonFlag,
  action: (sidecar: Sidecar) => Result | Promise<Result>,
  print: (result: Result) => void,
): Promise<void> {
  const { withSidecar } = await import("./with-sidecar.js");
  await withSidecar(async (sidecar) => {
    const result = await action(sidecar);
    if (json) printJson(result);
    else print(result);
    const warnings = "warnings" in result && Array.isArray(result.warnings) ? result.warnings : [];
    for (const warning of warnings) console.error(plain(`warning: ${warning}`));
  });
}

export const say = (text: string): void => console.log(plain(text));
