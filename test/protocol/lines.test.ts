import { once } from "node:events";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { readLines } from "../../sidecar/interop/lines.js";

test("lines end only at a line feed, however the bytes arrive, and one that is too long is dropped alone", async () => {
  const bytes = Buffer.from(`一\u2028二\u2029\n\n${"long".repeat(10)}\nlast`);
  for (const size of [1, 5, bytes.length]) {
    const pieces = Array.from({ length: bytes.length / size + 1 }, (_, at) =>
      bytes.subarray(at * size, (at + 1) * size),
    );
    const input = Readable.from(pieces);
    const seen = [];
    readLines(
      input,
      20,
      (line) => seen.push(line),
      () => seen.push("too long"),
    );
    await once(input, "end");
    expect(seen).toEqual(["一\u2028二\u2029", "too long", "last"]);
  }
});
