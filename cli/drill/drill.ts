import { setTimeout as sleep } from "node:timers/promises";
import type { Card } from "../../protocol/card.js";
import { formatDuration, positiveDurationSchema } from "../../protocol/duration.js";
import { messageOf, parseInput, ReachError } from "../../protocol/errors.js";
import type { Payload } from "../../protocol/payload.js";
import { nearestTags, quoted } from "../../protocol/similar-tags.js";
import type { Sidecar } from "../../sidecar/sidecar.js";
import { type JsonFlag, say } from "../operator.js";
import { plain, printJson, printTable } from "../output.js";
import { withSidecar } from "../with-sidecar.js";
import { readPayload } from "../work/request.js";
import { type Cover, coverFor, uncovered } from "./cover.js";
import { countWaiting, watchMovement } from "./movement.js";
import { countTraffic } from "./traffic.js";
import { type Findings, harmIn, passes, VERDICTS, type Verdict, verdictOn } from "./verdict.js";

interface DrillFlags extends JsonFlag {
  yes?: boolean;
  for: string;
  call?: string;
  payload?: string;
  force?: boolean;
}

interface Rehearsal {
  ms: number;
  force: boolean;
  cover: Cover[];
  call?: { capability: string; input: Payload };
}

interface Outcome extends Findings {
  verdict: Verdict;
}

const LONGEST = 600_000;
/** The registry lifts the drain this long after the drill should have, in case the drill was killed. */
const EXPIRY_MARGIN = 10_000;
const LOOK_EVERY = 200;

const tell = (text: string): void => console.error(plain(text));

export async function drill(agent: string, flags: DrillFlags): Promise<void> {
  const ms = parseInput(positiveDurationSchema, flags.for, "--for");
  if (ms > LONGEST) throw new ReachError("INVALID_INPUT", "--for is at most 10m. For longer, use `agent-reach drain`.");
  if (flags.payload !== undefined && flags.call === undefined) {
    throw new ReachError("INVALID_INPUT", "--payload needs --call, which names the capability to send it to.");
  }
  const input = await readPayload(flags.payload ?? "null");
  const call = flags.call === undefined ? undefined : { capability: flags.call, input };

  await withSidecar(async (sidecar, signal) => {
    const card = findCard(sidecar, agent.trim());
    if (call && !card.capabilities.some(({ name }) => sidecar.directory.matches(call.capability, name))) {
      const offered = quoted(card.capabilities.map(({ name }) => name));
      throw new ReachError(
        "INVALID_INPUT",
        `--call: ${agent} does not offer "${call.capability}". It offers ${offered}.`,
      );
    }
    const cover = await coverFor(sidecar, card);
    if (!flags.json) printCover(cover, sidecar.settings.lease);
    const bare = uncovered(cover);
    const proceeds = bare.length === 0 || flags.force === true;
    if (bare.length > 0) {
      const effect = proceeds
        ? "Its calls will still go to it, and its tasks wait"
        : "Start another, or add --force to drain it anyway";
      tell(`No other agent is sure to take ${quoted(bare)}. ${effect}.`);
    }
    const plan = `drains ${card.agent_id} for ${formatDuration(ms)}${call ? `, calls "${call.capability}" once` : ""} and resumes it. Work that it is running goes on.`;
    let outcome: Outcome | undefined;
    if (flags.yes && proceeds) {
      tell(`The drill ${plan}`);
      outcome = await rehearse(sidecar, card, { ms, call, cover, force: flags.force === true }, signal);
    } else tell(proceeds ? `Nothing was changed. With --yes, the drill ${plan}` : "Nothing was changed.");

    if (flags.json) printJson({ agent: card.agent_id, cover, drill: outcome ?? null });
    else if (outcome) printOutcome(outcome);
    if (bare.length > 0 || (outcome && !passes(outcome.verdict))) process.exitCode = 1;
  });
}

function findCard({ directory }: Sidecar, agent: string): Card {
  const card = directory.card(agent);
  if (!card) {
    const nearest = quoted(
      nearestTags(
        agent,
        directory.cards().map(({ agent_id }) => agent_id),
      ),
    );
    const hint = nearest ? `The nearest are ${nearest}.` : "`agent-reach agents` lists those that are.";
    throw new ReachError("NOT_FOUND", `No agent ${agent} is online. ${hint}`);
  }
  const idle = directory.idleReason(card);
  if (!idle) return card;
  throw new ReachError("CONFLICT", `${agent} takes no work as it is: ${idle}. Choose an agent that does.`);
}

/** Drains the agent until the returned function is called, this process stops, or the registry sees that time is up. */
async function drainFor(sidecar: Sidecar, target: string, ms: number): Promise<() => Promise<void>> {
  const until = sidecar.clock.now() + ms + EXPIRY_MARGIN;
  const draining = sidecar.directory.admin("drain", { target, until });
  let resuming: Promise<void> | undefined;
  const resume = () => {
    // A request that failed may still have been stored. `until` keeps this from lifting anyone else's drain.
    resuming ??= Promise.allSettled([draining])
      .then(() => sidecar.directory.admin("resume", { target, until }))
      .then(
        () => tell(`The drill's drain of ${target} is lifted.`),
        (error: unknown) => {
          process.exitCode = 1;
          const when = new Date(until).toISOString();
          tell(`${target} may still be drained (${messageOf(error)}) The registry resumes it from ${when} on.`);
        },
      );
    return resuming;
  };
  sidecar.onStop(resume);
  process.once("SIGHUP", () => process.emit("SIGTERM"));
  await draining;
  return resume;
}

async function rehearse(sidecar: Sidecar, card: Card, { ms, call, cover, force }: Rehearsal, signal: AbortSignal) {
  const { clock, directory } = sidecar;
  const tags = new Set(card.capabilities.flatMap(({ name }) => directory.catalog.namesOf(name)));
  const standIns = [...new Set(cover.flatMap(({ stand_ins }) => stand_ins))].flatMap((id) => directory.card(id) ?? []);
  const waiting_before = await countWaiting(sidecar, standIns);
  const { observed, look } = await watchMovement(sidecar, card, tags);
  signal.throwIfAborted();
  const drainedAt = clock.now();
  const resume = await drainFor(sidecar, card.agent_id, ms);
  const calling =
    call &&
    sidecar
      .call(call.capability, call.input, { timeout: ms, retries: 0 }, { signal })
      .then(
        ({ agent }) => ({ agent }),
        (error: unknown) => ({ error: messageOf(error) }),
      )
      .then((answer): Outcome["call"] => ({ ...answer, ms: clock.now() - drainedAt }));
  // Callers need a moment to hear of the drain.
  await sleep(LOOK_EVERY, undefined, { signal });
  const traffic = await countTraffic(sidecar, card, tags);
  let covered = true;
  for (; ; await sleep(LOOK_EVERY, undefined, { signal })) {
    await look(drainedAt);
    covered = force || uncovered(await coverFor(sidecar, card)).length === 0;
    if (!covered || (!force && harmIn({ ...observed, ...traffic })) || clock.now() >= drainedAt + ms) break;
  }
  const waiting_after = await countWaiting(sidecar, standIns);
  await resume();

  const stand_ins = { waiting_before, waiting_after, capacity: standIns.reduce((sum, one) => sum + one.capacity, 0) };
  const findings = { ...observed, ...traffic, stand_ins, call: await calling };
  return { verdict: covered ? verdictOn(findings) : "cover_lost", ...findings } satisfies Outcome;
}

function printCover(cover: Cover[], lease: number): void {
  printTable(
    ["CAPABILITY", "STAND-INS", "RUNNING WORK, IN A REAL CRASH"],
    cover.map(({ capability, stand_ins, idempotent }) => [
      capability,
      stand_ins.join(" ") || "none",
      idempotent ? `runs again, tasks after the ${formatDuration(lease)} lease` : "fails as OUTCOME_UNKNOWN",
    ]),
  );
}

function printOutcome({ verdict, call, stand_ins, ...seen }: Outcome): void {
  const after = (ms: number | null) => (ms === null ? "not within the drill" : `after ${ms} ms`);
  say(`Work in its hands: ${seen.in_hand}; idle ${after(seen.idle_after_ms)}`);
  say(`Tasks queued for it alone: ${seen.queued}; none left ${after(seen.queue_empty_after_ms)}`);
  say(`Tasks that others started: ${seen.started_elsewhere}; the first ${after(seen.first_elsewhere_after_ms)}`);
  say(`Calls and tasks that ended on others: ${seen.ended_elsewhere}; ${seen.failed_elsewhere} failed`);
  say(`Work waiting for its stand-ins: ${stand_ins.waiting_before} before, ${stand_ins.waiting_after} at the end`);
  say(`Calls that only it could take, which a real loss would fail: ${seen.still_reached_it}`);
  say(`New tasks that had to wait for it: ${seen.unplaced}`);
  if (call) say(call.agent ? `The call: answered by ${call.agent} ${after(call.ms)}` : `The call: ${call.error}`);
  say(VERDICTS[verdict]);
  say("Not rehearsed: a real loss is unannounced, and interrupts the work in its hands as the table above says.");
}
