import { isDeepStrictEqual } from "node:util";

export const SIZES = { "256B": 256, "16KiB": 16 * 1024, "4MiB": 4 * 1024 * 1024 };
/** A stream always has this many chunks. */
export const CHUNKS = 16;

const WORDS = [
  ...["订单", "客户要求明天送达", "发票已开具", "上海市浦东新区", "退款", "库存不足，请补货。", "🙂"],
  ...["invoice", "the", "parcel was left at the door", "über", "refund", "priority", "see attached"],
  ...['"as agreed"', "C:\\exports\\2027", "line one\nline two", "\t", "<b>&amp;</b>", "{}", "\u2028"],
];

// The benchmark reads echoes without the code that it measures: a large integer is a marked string while it is a value.
export const readExactly = (text) => JSON.parse(text.replace(/(?<=[:,[]\s*)-?\d{16,}(?=\s*[,}\]])/g, '"int:$&"'));
export const writeExactly = (value) => JSON.stringify(value).replace(/"int:(-?\d+)"/g, "$1");
export const withBigInts = (value) =>
  JSON.parse(JSON.stringify(value), (_, item) => (item?.startsWith?.("int:") ? BigInt(item.slice(4)) : item));

/** The text of `{records: [order…], note}`, of exactly `bytes` bytes. */
export function payloadText(bytes, seed) {
  let state = seed * 7919 + bytes;
  const below = (limit) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
  const words = (count) => Array.from({ length: count }, () => WORDS[below(WORDS.length)]).join(" ");
  const order = (lines) => ({
    id: `int:${(BigInt(2 ** 30 + below(2 ** 30)) << 32n) + BigInt(below(2 ** 31))}`,
    score: below(1e9) / 1e9 + 0.5,
    customer: { name: words(2), vip: below(2) === 0, referrer: null },
    lines: Array.from({ length: lines }, () => ({ sku: below(1e6), price: below(1e5) / 100, tags: [words(1)] })),
    text: words(1 + lines * below(20)),
  });
  const records = [];
  let room = bytes - '{"records":[],"note":""}'.length + 1;
  for (let misses = 0; misses < 20; ) {
    const text = writeExactly(order(misses > 0 ? 0 : below(4)));
    const size = Buffer.byteLength(text) + 1;
    if (size > room) misses++;
    else {
      records.push(text);
      room -= size;
    }
  }
  return `{"records":[${records.join(",")}],"note":"${"pad ".repeat(room).slice(0, room)}"}`;
}

/** How a streaming agent deals a payload out: its records in the chunks, and the rest as the result. */
export function split({ records, note }) {
  const edge = (at) => Math.ceil((at * records.length) / CHUNKS);
  const chunks = Array.from({ length: CHUNKS }, (_, at) => ({ records: records.slice(edge(at), edge(at + 1)) }));
  return { chunks, result: { note } };
}

export const join = (chunks, result) =>
  chunks.length === CHUNKS && { records: chunks.flatMap(({ records }) => records), ...result };

export function check(echoes, sent, count) {
  if (echoes.length === count && echoes.every((echo) => isDeepStrictEqual(echo, sent))) return;
  const shown = JSON.stringify(echoes, (_, item) => (typeof item === "bigint" ? `${item}n` : item));
  throw new Error(`A wrong echo: ${shown.slice(0, 300)}`);
}
