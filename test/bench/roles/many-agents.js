import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../dist/index.js";

const JOINING_AT_ONCE = 10;

export default function ({ name }) {
  const members = [];
  return {
    async join({ count }) {
      let next = 0;
      const lane = async () => {
        while (next < count) {
          const n = next++;
          const capabilities = { work: (payload) => payload, [`team.${n % 20}`]: (payload) => payload };
          members.push(await connect({ agentId: `work:${name}:${n}`, capabilities }));
        }
      };
      await Promise.all(Array.from({ length: JOINING_AT_ONCE }, lane));
    },
    /** Resolves once every member here holds every card. */
    async converge({ total }) {
      for (const member of members) while ((await member.agents()).length < total) await sleep(20);
    },
    usage() {
      const { user, system } = process.cpuUsage();
      return { rss: process.memoryUsage.rss(), cpuSeconds: (user + system) / 1e6 };
    },
  };
}
