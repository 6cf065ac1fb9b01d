import type { Card } from "../../protocol/card.js";
import { countOf, failuresOf, STATISTICS_TOPIC, statisticsSchema } from "../../protocol/statistics.js";
import { ANY_ADDRESS, senderOf, subjects } from "../../protocol/subjects.js";
import type { Sidecar } from "../../sidecar/sidecar.js";
import { loadOf } from "./cover.js";

/** Calls and task attempts of the agent's capabilities that ended during the drill. */
export interface Traffic {
  ended_elsewhere: number;
  failed_elsewhere: number;
  /** At least this many new calls went to the drained agent, because no other could take them. A real loss would fail them. */
  still_reached_it: number;
}

/** A sidecar reports every second, so a report that comes sooner than this may tell of work from before. */
const REPORT_LAG = 1500;

/**
 * Counts from the reports that sidecars send anyway, which is the only trace that most calls leave.
 * Call it once the agent is drained. What it returns keeps counting.
 */
export async function countTraffic(sidecar: Sidecar, { agent_id: drained }: Card, tags: Set<string>) {
  const held = (await loadOf(sidecar, drained)) ?? 0;
  const countsFrom = performance.now() + REPORT_LAG;
  const traffic: Traffic = { ended_elsewhere: 0, failed_elsewhere: 0, still_reached_it: 0 };
  let endedThere = 0;
  sidecar.broker.listen(subjects.gossip(STATISTICS_TOPIC, ANY_ADDRESS), (message) => {
    if (performance.now() < countsFrom) return;
    for (const { capability, timing } of statisticsSchema.parse(message.json()).attempts) {
      if (senderOf(message.subject).agent_id === drained) endedThere += countOf(timing);
      else if (tags.has(capability)) {
        traffic.ended_elsewhere += countOf(timing);
        traffic.failed_elsewhere += failuresOf(timing);
      }
    }
    traffic.still_reached_it = Math.max(0, endedThere - held);
  });
  return traffic;
}
