import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../dist/index.js";

const slow = (payload, { signal }) => sleep(payload.ms ?? 30, payload, { signal });
const CAPABILITIES = {
  quick: { quick: (payload) => payload },
  slow: {
    slow,
    nested: (payload, ctx) => ctx.call("quick", payload),
    async chunks(payload, ctx) {
      for (let n = 0; n < 5; n++) await ctx.emit(n);
      ctx.usage({ tokens: 5 });
      return payload;
    },
    async asks(payload, ctx) {
      await ctx.ask("Go on?");
      return payload;
    },
    failing() {
      throw new Error("This one always fails.");
    },
  },
  visitor: { visit: { idempotent: true, handler: slow } },
};

/** A bare name gives every start a new instance id. */
export default async function ({ name }) {
  const join = (version) => connect({ agentId: name, version, capabilities: CAPABILITIES[name] });
  await join();
  return {
    /** Another agent joins and leaves. With a version of its own it has its own pool. */
    async visit({ ms, version }) {
      const visitor = await join(version);
      await sleep(ms);
      await visitor.close();
    },
    die: () => process.kill(process.pid, "SIGKILL"),
  };
}
