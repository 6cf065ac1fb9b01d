// A stand-in for your agent: any web server will do. It knows nothing of the mesh but its sidecar's address.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const { HOST = "127.0.0.1", PORT, REACH_SIDECAR_URL, REACH_TOKEN } = process.env;

const capabilities = {
  shout: ({ payload }) => ({ text: String(payload?.text).toUpperCase() }),
  async headline({ payload, message_id }) {
    const response = await fetch(`${REACH_SIDECAR_URL}/v1/call/shout`, {
      method: "POST",
      headers: { authorization: `Bearer ${REACH_TOKEN}`, "reach-parent": message_id },
      body: JSON.stringify({ text: String(payload?.text).split(/[.。]/)[0] }),
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  },
};

createServer(async (request, response) => {
  try {
    const envelope = await json(request);
    const result = await capabilities[envelope.capability](envelope);
    response.setHeader("content-type", "application/json").end(JSON.stringify(result));
  } catch (error) {
    response.writeHead(500).end(error.message);
  }
}).listen(Number(PORT), HOST);
