import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isPortFree } from "../../broker/free-port.js";
import { connect } from "../../sdk/index.js";
import { startLocalMesh } from "../local-mesh.js";
import { consoleLink } from "../mesh/console-link.js";
import { commandFor } from "../mesh/hints.js";
import { plain } from "../output.js";
import { stopOnSignal } from "../signals.js";
import { Cast } from "./cast.js";
import { STORIES } from "./stories/index.js";
import type { Scene } from "./story.js";

const STORY_LIMIT_MS = 120_000;

/** 0 takes a free one. */
const portOr = async (usual: number): Promise<number> => ((await isPortFree(usual)) ? usual : 0);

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

    // The parts' logs would drown the story. They inherit this.
    process.env.REACH_LOG_LEVEL ||= "error";
    const [port = 0, natsPort = 0] = once ? [] : await Promise.all([portOr(7700), portOr(4222)]);
    // The lease is shorter than the usual 10 s, so that the takeover does not keep anyone waiting.
    const local = await startLocalMesh({ dir, port, natsPort, settings: { lease: "2s" } });
    undo.push(() => local.stop());
    const cast = new Cast(local);
    undo.push(() => cast.close());
    const mesh = await connect({ dir });
    undo.push(() => mesh.close());
    const parts = Object.entries(local.pids()).flatMap(([name, pid]) => (pid ? `the ${name} (pid ${pid})` : []));
    console.log(`A mesh is up: ${parts.join(", ")}.`);

    await tellStories({ mesh, local, cast, say, check });
    if (once) return await close();

    console.log(invitation(local.url, commandFor(dir), consoleLink(dir, local.url)));
    while (!closing) {
      await mesh.call("welcome", { name: "world" }).catch((error) => closing ?? say(String(error)));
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

const invitation = (url: string, command: string, link: string): string => `
The mesh stays up at ${url}, with a little traffic, until Ctrl-C. In another terminal, try:

   reach() { ${command} "$@"; }
   reach agents
   reach call translate '{"text":"Hello","language":"zh"}'
   reach submit welcome '{"name":"Ada"}' --priority high --wait
   curl -H "Authorization: Bearer $(reach token)" ${url}/v1/call/welcome -d '{"name":"Lin"}'

Or watch it in the console (this link signs in for an hour):

   ${link}
`;
