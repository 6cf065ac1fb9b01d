import { median } from "./statistics.js";

/**
 * The methods of a caller's role. `send(payload, n)` must resolve to the echo, which is checked.
 * Both runs are closed loops: a lane sends again when its answer has come.
 */
export function echoLoad(bytes, send) {
  const text = "x".repeat(Math.max(0, bytes - JSON.stringify({ n: 1_000_000, text: "" }).length));
  let sent = 1_000_000;

  async function lane(until, onEcho) {
    for (let now = performance.now(); now < until; ) {
      const n = sent++;
      const echo = await send({ n, text }, n);
      if (echo?.n !== n || echo.text !== text)
        throw new Error(`Request ${n} got a wrong echo: ${JSON.stringify(echo)}`);
      const sentAt = now;
      now = performance.now();
      onEcho(now - sentAt);
    }
  }

  return {
    /** Echoes a second. */
    async throughput({ seconds, inFlight }) {
      const start = performance.now();
      let echoes = 0;
      await Promise.all(Array.from({ length: inFlight }, () => lane(start + seconds * 1000, () => echoes++)));
      return echoes / ((performance.now() - start) / 1000);
    },
    /** The median in milliseconds, one at a time. */
    async latency({ seconds }) {
      const times = [];
      await lane(performance.now() + seconds * 1000, (ms) => times.push(ms));
      return median(times);
    },
  };
}

/** Calls `send` that many times, 400 at once. */
export async function repeat(count, send) {
  let left = count;
  const lane = async () => {
    while (left-- > 0) await send();
  };
  await Promise.all(Array.from({ length: 400 }, lane));
}
