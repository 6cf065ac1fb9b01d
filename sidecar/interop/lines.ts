import type { Readable } from "node:stream";

const NEWLINE = 10;

/**
 * Gives each line of a stream to `onLine`. Node's own readline also breaks at U+2028 and U+2029, which may stand inside a
 * JSON string. A line of more than `limit` bytes is dropped, and `onTooLong` is told as soon as that is known.
 */
export function readLines(input: Readable, limit: number, onLine: (line: string) => void, onTooLong: () => void): void {
  let pieces: Buffer[] = [];
  let length = 0;
  const add = (piece: Buffer) => {
    if (length > limit) return;
    length += piece.length;
    if (length <= limit) return void pieces.push(piece);
    pieces = [];
    onTooLong();
  };
  const endLine = () => {
    const line = Buffer.concat(pieces).toString();
    pieces = [];
    length = 0;
    if (line !== "") onLine(line);
  };
  input.on("data", (bytes: Buffer) => {
    let start = 0;
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, start)) {
      add(bytes.subarray(start, end));
      endLine();
      start = end + 1;
    }
    add(bytes.subarray(start));
  });
  input.on("end", endLine);
}
