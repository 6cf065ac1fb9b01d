import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, isPortFree } from "../../broker/free-port.js";
import { startLocalBroker } from "../../broker/local-broker.js";
import { connect } from "../../sdk/index.js";
import { plain } from "../output.js";
import { stopOnSignal } from "../signals.js";
import { Cast } from "./cast.js";
import { STORIES } from "./stories/index.js";
import type { Scene } from "./story.js";

const STORY_LIMIT_MS = 120_000;

const script = relative(process.cwd(), process.argv[1] ?? "");
const program = `node ${/^[\w./-]+$/.test(script) ? script : `'${script}'`}`;

const portOr = async (usual: number): Promise<number> => ((await isPortFree(usual)) ? usual : freePort());

/** True if the folder was not there before. */
const create = (dir: string): boolean => mkdirSync(dir, { recursive: true, mode: 0o700 }) !== undefined;

export async function runDemo(once: boolean): Promise<void> {
  const undo: (() => unknown)[] = [];
  let closing: Promise<void> | undefined;
  const close = () => {
    closing ??= (async () => {
      for (const step of undo.toReversed()) await step();
    })();
    return closing;
  };
  stopOnSignal(close);

  try {
    // A folder that is already there may hold a real mesh, so the demo neither uses nor removes it.
    const usual = resolve(process.env.REACH_DIR || ".agent-reach");
    const dir = once || !create(usual) ? mkdtempSync(join(tmpdir(), "agent-reach-demo-")) : usual;
    undo.push(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));

    // The lease is shorter than the usual 10 s, so that the takeover does not keep anyone waiting.
    const broker = await startLocalBroker({ dir, port: once ? 0 : await portOr(4222), settings: { lease: "2s" } });
    undo.push(() => broker.stop());
    const cast = new Cast(dir);
    undo.push(() => cast.close());
    const registry = await cast.registry();
    const mesh = await connect({ dir, logLevel: "error" });
    undo.push(() => mesh.close());
    console.log(`NATS (pid ${broker.pid}) and ${registry} are up.`);

    await tellStories({ mesh, cast, say, check });
    if (once) return await close();

    const port = await portOr(7700);
    await cast.gateway(port);
    console.log(invitation(`http://127.0.0.1:${port}`, dir === usual ? undefined : dir));
    while (!closing) {
      await mesh.call("greet", { name: "world" }).catch((error) => closing ?? say(String(error)));
      await sleep(2000);
    }
  } catch (error) {
    // Whatever fails while the demo is being stopped is no news.
    if (closing) return;
    await close();
    throw error;
  }
}

const say = (line: string): void => console.log(`   ${plain(line)}`);

function check(holds: boolean, claim: string): void {
  if (!holds) throw new Error(`The demo expected this, and it did not hold: ${claim}.`);
  say(`✓ ${claim}`);
}

async function tellStories(scene: Scene): Promise<void> {
  for (const [index, { title, tell }] of STORIES.entries()) {
    console.log(`\n${index + 1}. ${title}`);
    const overdue = sleep(STORY_LIMIT_MS, true, { ref: false });
    if (await Promise.race([tell(scene), overdue])) throw new Error(`The story "${title}" did not end in time.`);
  }
}

const invitation = (url: string, otherDir: string | undefined): string => `
The mesh stays up, with a little traffic, until Ctrl-C. Its API is at ${url}. In another terminal, try:
${otherDir ? `\n   export REACH_DIR='${otherDir}'` : ""}
   ${program} agents
   ${program} call translate '{"text":"Hello","language":"zh"}'
   ${program} submit greet '{"name":"Ada"}' --priority high --wait
   curl -H "Authorization: Bearer $(${program} token)" ${url}/v1/call/greet -d '{"name":"Lin"}'
`;
