import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

const PAGE = new URL("../../docs/guarantees.md", import.meta.url);

test("every guarantee in the manual names a test that exists", () => {
  const rows = readFileSync(PAGE, "utf8").match(/^\|.*/gm).slice(2);
  for (const row of rows) {
    const links = [...row.matchAll(/\[([^\]]+)\]\(([^)]+\.test\.ts)\)/g)];
    expect(links.length, row).toBeGreaterThan(0);
    for (const [, title, path] of links) expect(readFileSync(new URL(path, PAGE), "utf8"), path).toContain(title);
  }
});
