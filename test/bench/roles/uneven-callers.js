import { connect } from "../../../dist/index.js";
import { AGENTS, CALLERS, poissonLoad } from "../lib/uneven.js";

const randomOf = (items) => items[Math.floor(Math.random() * items.length)];

const STRATEGIES = {
  calls: (mesh) => (payload) => mesh.call("work", payload),
  tasks: (mesh) => async (payload) => (await mesh.submit("work", payload)).result(),
  "round robin": (mesh, turn) => (payload) => mesh.call("work", payload, { target: AGENTS[turn++ % AGENTS.length].id }),
  "least in flight": (mesh) => {
    const agents = AGENTS.map(({ id }) => ({ id, inFlight: 0 }));
    return (payload) => {
      const least = Math.min(...agents.map(({ inFlight }) => inFlight));
      const agent = randomOf(agents.filter(({ inFlight }) => inFlight === least));
      agent.inFlight++;
      return mesh.call("work", payload, { target: agent.id }).finally(() => agent.inFlight--);
    };
  },
};

export default async function ({ payload, strategy }) {
  const members = await Promise.all(Array.from({ length: CALLERS }, () => connect()));
  return poissonLoad(payload, members.map(STRATEGIES[strategy]));
}
