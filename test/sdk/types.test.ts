import { expect, test } from "vitest";
import { launch } from "../support/process.js";

test("handlers get their types from their schemas, and wrong code does not compile", { timeout: 120_000 }, async () => {
  const tsc = launch(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "test/sdk/types"]);
  expect([await tsc.exited, tsc.output()]).toEqual([0, ""]);
});
