import { connect } from "../../../dist/index.js";

export default ({ capacity }) => connect({ agentId: "echo", capacity, capabilities: { echo: (payload) => payload } });
