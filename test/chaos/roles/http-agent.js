// A web server that also answers control messages, from a memory that a restart wipes.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { isSafeNumber, parse, stringify } from "lossless-json";
import { ready } from "./journal.js";
import { work } from "./work.js";

const reports = new Map();

async function answer(message) {
  const { action, message_id: id, payload } = message;
  if (action) return [200, reports.get(id) ?? { status: "unknown" }];
  reports.set(id, { status: "running" });
  try {
    const result = await work(payload, message);
    reports.set(id, { status: "completed", result });
    return [200, result];
  } catch ({ message: detail }) {
    reports.set(id, { status: "failed", error: { detail } });
    return [500, { detail }];
  }
}

createServer(async (request, response) => {
  const body = await text(request).catch(() => undefined);
  if (!body) return void response.destroy();
  const [status, reply] = await answer(parse(body, null, (n) => (isSafeNumber(n) ? Number(n) : BigInt(n))));
  response.writeHead(status, { "content-type": "application/json" }).end(stringify(reply));
}).listen(Number(process.argv[2]), "127.0.0.1", ready);
