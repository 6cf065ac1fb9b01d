import { connect } from "../../../dist/index.js";
import { split } from "../wide/payloads.js";

const HANDLERS = {
  echo: (payload) => payload,
  everyone: (payload) => payload,
  ask: (payload, { ask }) => ask(payload),
  async deal(payload, { emit }) {
    const { chunks, result } = split(payload);
    for (const chunk of chunks) await emit(chunk);
    return result;
  },
};

export default ({ names, prefix = "" }) =>
  connect({ capabilities: Object.fromEntries(names.map((name) => [prefix + name, HANDLERS[name]])) });
