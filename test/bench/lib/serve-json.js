import { once } from "node:events";
import { createServer } from "node:http";

/** The same bare server stands under our agent and under the peer's. */
export function serveJson(port, answer) {
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", async () => {
      const body = JSON.stringify(await answer(JSON.parse(Buffer.concat(chunks))));
      response.setHeader("content-type", "application/json").end(body);
    });
  });
  return once(server.listen(port, "127.0.0.1"), "listening");
}
