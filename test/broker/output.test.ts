import { expect, test } from "vitest";
import { formatTable } from "../../cli/output.js";
import { formatCsv } from "../../protocol/csv.js";

test("a table lines up Chinese text and drops what would steer the terminal", () => {
  const rows = [
    ["工单创建", 1],
    ["a\u001b[31mb\nc", undefined],
  ];
  expect(formatTable(["TAG", "N"], rows).split("\n")).toEqual(["TAG       N", "工单创建  1", "ab c      -"]);
});

test("in CSV, text is never a formula and a number stays a number", () => {
  const rows = [
    ["=1+1", -2],
    ['a,"b"\nc', 2n ** 63n],
    ["@x", false],
  ];
  expect(formatCsv(["text", "n"], rows)).toBe(`\ufefftext,n\n'=1+1,-2\n"a,""b""\nc",9223372036854775808\n'@x,false\n`);
});
