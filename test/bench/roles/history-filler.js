import { connect } from "../../../dist/index.js";

/** Stores finished tasks through the SDK, ten to a trace, and one trace of 1,000. One in a thousand fails. */
export default async function () {
  const stored = ({ n }) => {
    if (n % 1000 === 0) throw new Error("as asked");
    return { n };
  };
  const mesh = await connect({ agentId: "keeper", capacity: 256, capabilities: { stored } });
  return {
    async fill({ count }) {
      let next = 0;
      const lane = async () => {
        while (next < count) {
          const n = next++;
          const options = {
            tenant: `tenant-${n % 50}`,
            traceId: n % (count / 1000) === 0 ? "large" : `trace-${Math.floor(n / 10)}`,
          };
          const task = await mesh.submit("stored", { n, text: "x".repeat(230) }, options);
          await task.result().catch(() => undefined);
        }
      };
      await Promise.all(Array.from({ length: 256 }, lane));
    },
    call: () => Promise.all(Array.from({ length: 1000 }, () => mesh.call("work", {}))).then(() => undefined),
  };
}
