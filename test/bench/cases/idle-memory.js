import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { httpAgent } from "../lib/contenders.js";

async function idleSidecar(stage) {
  const { pid } = await stage.sidecar(await stage.mesh(), [await httpAgent(stage)]);
  return async (seconds) => {
    await sleep(seconds * 1000);
    return Number(execFileSync("ps", ["-o", "rss=", "-p", String(pid)], { encoding: "utf8" })) / 1024;
  };
}

export default {
  title: "the resident memory of an idle sidecar with an HTTP agent",
  unit: "MiB",
  better: "lower",
  floor: 90,
  goal: 60,
  contenders: { "Agent-Reach": idleSidecar },
};
