import { serveJson } from "../lib/serve-json.js";

export default ({ port }) => serveJson(port, (envelope) => envelope.payload);
