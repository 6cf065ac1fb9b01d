// curl sends a query as it was typed, and Node's parser refuses any URL that is not ASCII, with no setting to allow it.
// So such a request is percent-encoded here and given to the server again, as a connection of its own.
import type { Server } from "node:http";
import type { Socket } from "node:net";
import { Duplex, PassThrough } from "node:stream";

const REQUEST_LINE = /^[A-Z]+ [!-~]*[\x80-\xff][!-~\x80-\xff]* HTTP\/1\.[01]\r\n/;

const replayed = new WeakSet<Socket>();

/** For a client error. True if the socket has been taken care of, now or by an earlier call. */
export function replayEncoded(server: Server, cause: { code?: string; rawPacket?: unknown }, socket: Socket): boolean {
  // The first parser stays in its error, and goes on reporting it.
  if (replayed.has(socket)) return true;
  const packet = cause.rawPacket;
  if (cause.code !== "HPE_INVALID_URL" || !Buffer.isBuffer(packet)) return false;
  const line = REQUEST_LINE.exec(packet.toString("latin1"))?.[0];
  if (!line) return false;
  replayed.add(socket);

  const readable = new PassThrough();
  const encoded = line.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`);
  // One request for each such connection, or every further one would add a layer.
  readable.write(`${encoded}Connection: close\r\n`);
  readable.write(packet.subarray(line.length));
  socket.removeAllListeners("data").pipe(readable);
  const connection = Object.assign(Duplex.from({ readable, writable: socket }), {
    remoteAddress: socket.remoteAddress,
    setTimeout: socket.setTimeout.bind(socket),
  });
  socket.once("close", () => connection.destroy());
  connection.once("finish", () => socket.destroySoon()).once("close", () => socket.destroy());
  server.emit("connection", connection);
  return true;
}
