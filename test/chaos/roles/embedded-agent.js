import { connect } from "agent-reach";
import { ready } from "./journal.js";
import { work } from "./work.js";

const [pool, instance] = process.argv.slice(2);
const handler = (input, ctx) => work(input, ctx.envelope);
await connect({
  agentId: `${pool}:chaos:${instance}`,
  capacity: 64,
  capabilities: { [`${pool}.once`]: handler, [`${pool}.safe`]: { idempotent: true, handler } },
});
ready();
