// The report's writer. With the argument `backup`, it gets work only when no primary writer can take it.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "agent-reach";

const [tier = "primary"] = process.argv.slice(2);
/** Stands for a model's time to think. Raise it, to kill a writer in the middle of a report. */
const thinkingMs = Number(process.env.THINKING_MS ?? 0);

const agent = await connect({
  agentId: `writer:sales:${tier}`,
  tier,
  capabilities: {
    "report.write": {
      // Writing a report twice does no harm, so one that is cut short goes to another writer.
      idempotent: true,
      async handler({ total, best }, { signal }) {
        console.log("Writing a report");
        await sleep(thinkingMs, undefined, { signal });
        return { text: `Sales came to ${total}, led by ${best}.`, writer: tier };
      },
    },
  },
});

console.log(`${agent.id} is ready`);
