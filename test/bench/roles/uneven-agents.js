import { connect } from "../../../dist/index.js";
import { AGENTS, CAPACITY, serve } from "../lib/uneven.js";

export default () =>
  Promise.all(
    AGENTS.map(({ id, slowness }) =>
      connect({ agentId: id, capacity: CAPACITY, capabilities: { work: serve(slowness) } }),
    ),
  );
