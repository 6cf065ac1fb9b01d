import ts from "typescript";
import { expect, test } from "vitest";

const FILE = "test/sdk/types/inference.ts";

test("handlers get their types from their schemas, and wrong code does not compile", { timeout: 120_000 }, () => {
  const { config } = ts.readConfigFile("tsconfig.json", ts.sys.readFile);
  const program = ts.createProgram([FILE], ts.parseJsonConfigFileContent(config, ts.sys, ".").options);
  // The sources that it imports are checked by `npm run lint`.
  const file = program.getSourceFile(FILE);
  const problems = [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
  expect([file?.fileName, ts.formatDiagnostics(problems, ts.createCompilerHost({}))]).toEqual([FILE, ""]);
});
