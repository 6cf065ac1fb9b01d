// Ways to read what a process or the broker holds, from outside and with no change to how it runs.
import { existsSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { freePort, natsBinary } from "./stage.js";

export const MIB = 2 ** 20;
const PROBE = new URL("probe.js", import.meta.url).href;

/** Start one Node process with `env`. `read` gives its heap after a collection, with buffers, summed over its threads. */
export function processGauge(stage, name) {
  const path = join(stage.folder(), "probe");
  async function read() {
    const sockets = [`${path}.main`, `${path}.keeper`].filter(existsSync);
    const threads = await Promise.all(sockets.map((socket) => json(connect(socket))));
    const sum = (field) => threads.reduce((total, thread) => total + thread[field], 0);
    // V8 enlarges the young generation in steps, up to a fixed limit, by how fast objects come and not by what is kept.
    const rss = threads[0].rss - sum("young");
    return { heap: sum("heap") / MIB, RSS: rss / MIB, timers: sum("timers"), handles: sum("handles") };
  }
  return { env: { NODE_OPTIONS: `--expose-gc --import=${PROBE}`, BENCH_PROBE: path, BENCH_NAME: name }, read };
}

/** Start a mesh with `env`, which opens its broker's monitoring port on loopback. */
export async function brokerGauge(stage) {
  const port = await freePort();
  const launcher = join(stage.folder(), "nats-server");
  writeFileSync(launcher, `#!/bin/sh\nexec "${natsBinary()}" --http_port ${port} "$@"\n`, { mode: 0o755 });
  async function read() {
    const page = async (name) => (await fetch(`http://127.0.0.1:${port}/${name}`)).json();
    const [{ mem, connections, subscriptions }, { consumers, bytes }] = await Promise.all(["varz", "jsz"].map(page));
    return { RSS: mem / MIB, connections, subscriptions, consumers, store: bytes / MIB };
  }
  return { env: { NATS_SERVER: launcher }, read };
}
